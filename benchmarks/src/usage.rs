//! What a running process has used, from `/proc`.

use std::fs::read_to_string;

/// Linux reports CPU time in hundredths of a second on every common platform.
const TICKS: f64 = 100.0;

pub fn cpu_seconds(process: u32) -> f64 {
    let stat = read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / TICKS
}

/// `None` once it has ended.
pub fn peak_mib(process: u32) -> Option<f64> {
    memory(process, "VmHWM:")
}

pub fn resident_mib(process: u32) -> Option<f64> {
    memory(process, "VmRSS:")
}

fn memory(process: u32, field: &str) -> Option<f64> {
    let status = read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.split_once(field)?.1.split_whitespace().next()?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

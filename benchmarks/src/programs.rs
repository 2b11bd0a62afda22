//! `sim test`: how soon it finds the known bugs, and whether it blames their fixed twins.

use std::{env, fs, path::Path, process::Command, time::Instant};

use reconvoy_tests::tools;
use serde_json::Value;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs");

/// The report, and the seconds that the whole command took.
fn sim_test(arguments: &[&str], variables: &[(&str, &str)]) -> (Value, f64) {
    let reconvoy = tools::built("reconvoy");
    let path = format!("{}:{}", reconvoy.parent().unwrap().display(), env::var("PATH").unwrap());
    let mut command = Command::new(&reconvoy);
    command.current_dir(FOLDER).env("PATH", path).envs(variables.iter().copied());
    let began = Instant::now();
    let output = command.args(["sim", "test", "--json"]).args(arguments).output().unwrap();
    let report = serde_json::from_slice(&output.stdout);
    let report = report.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    (report, began.elapsed().as_secs_f64())
}

fn failures(report: &Value) -> &[Value] {
    report["failures"].as_array().unwrap()
}

fn for_each_bug(measure: impl Fn(&str) -> String) {
    let files = fs::read_dir(Path::new(FOLDER).join("bugs")).unwrap();
    let mut files: Vec<_> = files.map(|it| it.unwrap().path()).collect();
    files.sort();
    for file in files {
        println!("{}: {}", file.file_stem().unwrap().display(), measure(file.to_str().unwrap()));
    }
}

pub fn bugs() {
    for_each_bug(|file| {
        let (report, seconds) = sim_test(&[file, "--fail-fast"], &[]);
        let oracle = failures(&report).first().and_then(|it| it["invariant"].as_str());
        format!("{} after {seconds:.0} s", oracle.unwrap_or("NOT FOUND"))
    });
}

pub fn twins() {
    for_each_bug(|file| {
        let (report, seconds) = sim_test(&[file], &[("FIXED", "1")]);
        format!("{} of {} runs fail, in {seconds:.0} s", failures(&report).len(), report["seeds"])
    });
}

pub fn crashes() {
    let (report, seconds) =
        sim_test(&["--crash-every-write", "--apply", "original.yaml", "--", "busy"], &[]);
    println!("{} of {} runs fail, in {seconds:.0} s", failures(&report).len(), report["seeds"]);
}

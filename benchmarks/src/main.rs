//! Measures the `reconvoy` binary of the same build. Like test code, it panics when something fails.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

mod admission;
mod injector;
mod objects;
mod packets;
mod programs;
mod settled;
mod simulator;
mod usage;

use std::process::ExitCode;

const PARTS: [(&str, fn()); 10] = [
    // It measures this process, so it comes before the others have used any memory.
    ("settled", settled::week),
    ("seeds", simulator::seeds),
    ("nodes", simulator::nodes),
    ("rollout", simulator::rollout),
    ("injector", injector::compare),
    ("admission", admission::latency),
    ("bugs", programs::bugs),
    ("twins", programs::twins),
    ("crashes", programs::crashes),
    ("packets", packets::count),
];

fn main() -> ExitCode {
    let wanted: Vec<_> = std::env::args().skip(1).collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|it| !names.contains(&it.as_str())) {
        eprintln!("there is no benchmark {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    for (name, measure) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            println!("== {name}");
            measure();
        }
    }
    ExitCode::SUCCESS
}

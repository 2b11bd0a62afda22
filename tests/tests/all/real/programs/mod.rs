//! `sim test`, with real programs. Its runs mostly wait, so each test makes several searches at once.

mod confinement;
mod others;
mod specimen;
mod verdicts;

use std::{path::Path, process::Command};

use reconvoy_tests::tools;
use serde_json::{Value, json};

/// `reconvoy sim test`, for a user whose home is `folder`.
fn sim_test(folder: &Path) -> Command {
    let mut command = tools::confined(tools::built("reconvoy"), &folder.join("no-cluster"));
    command.current_dir(folder).args(["sim", "test"]);
    command
}

/// The exit status, and all that was printed.
fn outcome(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[track_caller]
fn assert_ends((status, text): &(i32, String), expected: i32, phrases: &[&str]) {
    assert_eq!(*status, expected, "{text}");
    phrases.iter().for_each(|it| assert!(text.contains(it), "{it:?} is not in:\n{text}"));
}

fn original(colour: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "original"}, "data": {"colour": colour}})
}

/// A folder with `scenario.yaml`, in which a specimen with these habits gets an original. `more` is merged in.
fn scenario(habits: &[&str], more: Value) -> tempfile::TempDir {
    let mut scenario = json!({
        "version": 1, "name": "specimen", "seeds": 0, "quietFor": "1s",
        "programs": {"old": {"command": specimen::command(habits)}},
        "processes": [{"name": "copier", "runs": "old"}],
        "steps": [{"when": "rest", "apply": original("green")}],
    });
    json_patch::merge(&mut scenario, &more);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("scenario.yaml"), scenario.to_string()).unwrap();
    folder
}

fn side_by_side<const N: usize>(cases: [fn(); N]) {
    let threads = cases.map(std::thread::spawn);
    assert!(threads.map(|it| it.join().is_ok()).iter().all(|it| *it));
}

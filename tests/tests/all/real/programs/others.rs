//! Programs in Python and in Go.

use std::{env, path::Path, process::Command};

use reconvoy_tests::tools;

use super::{assert_ends, outcome, sim_test};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn with_neighbours_of(program: &Path, folder: &str) -> (Command, tempfile::TempDir) {
    let home = tempfile::tempdir().unwrap();
    let path = format!("{}:{}", program.parent().unwrap().display(), env::var("PATH").unwrap());
    let mut command = sim_test(home.path());
    command.current_dir(Path::new(ROOT).join(folder)).env("PATH", path);
    (command, home)
}

#[test]
fn the_readmes_command_finds_the_bug_in_the_kopf_example() {
    let readme = include_str!("../../../../../README.md");
    let (_, shown) = readme.split_once("$ reconvoy sim test ").unwrap();
    let (flags, story) = shown.split_once("```").unwrap().0.split_once('\n').unwrap();
    let (mut command, _home) = with_neighbours_of(&tools::kopf(), "examples/kopf");
    let verdict = story.lines().find(|it| it.contains("broken on")).unwrap();
    let (subject, message) =
        (verdict.split_once(" at ").unwrap().0, verdict.split_once("s: ").unwrap().1);
    let story = [subject, message, "changes ConfigMap default/web", "crashes", "From its log"];
    assert_ends(&outcome(command.args(flags.split(' '))), 1, &story);
}

#[test]
fn the_real_deployment_controller_passes() {
    let manager = tools::program("kube-controller-manager");
    let (mut command, _home) = with_neighbours_of(&manager, "benchmarks/programs");
    assert_ends(&outcome(command.args(["deployments.yaml", "--seeds", "6"])), 0, &["6 run(s)"]);
}

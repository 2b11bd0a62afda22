//! A program finds nothing of the user's cluster, and does not outlive the command.

use std::{
    fs,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};

use reconvoy_tests::{eventually, tools};
use serde_json::json;

use super::{assert_ends, outcome, scenario, sim_test};

#[test]
fn it_has_a_network_and_a_cluster_of_its_own() {
    let folder = scenario(&["looks-around", "{port}"], json!({}));
    fs::create_dir(folder.path().join(".kube")).unwrap();
    for file in [".kube/config", ".profile"] {
        fs::write(folder.path().join(file), "the user's").unwrap();
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let variables = [
        ("OUTSIDE", &*port),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("https_proxy", "http://127.0.0.1:1"),
    ];
    let outcome = outcome(sim_test(folder.path()).arg("scenario.yaml").envs(variables));
    assert_ends(&outcome, 0, &["creates ConfigMap default/second"]);
    assert_eq!(fs::read_to_string(folder.path().join(".profile")).unwrap(), "the user's");
}

#[rstest::rstest]
#[tokio::test]
async fn nothing_is_left_after(#[values("INT", "KILL")] signal: &str) {
    let (folder, notes) =
        (scenario(&["forks"], json!({"quietFor": "1m"})), tempfile::tempdir().unwrap());
    let mut command = sim_test(folder.path());
    command.arg("scenario.yaml").env("NOTES", notes.path()).process_group(0).stdout(Stdio::null());
    let mut child = command.spawn().unwrap();
    // Each process has left its home under its number.
    let started = eventually("three runs have two processes each", async || {
        let notes = fs::read_dir(&notes).unwrap().map(Result::unwrap);
        let notes = notes.map(|it| (it.file_name(), fs::read_to_string(it.path()).unwrap()));
        Some(notes.filter(|it| !it.1.is_empty()).collect::<Vec<_>>()).filter(|it| it.len() == 6)
    })
    .await;
    tools::run(Command::new("sh").args(["-c", &format!("kill -s {signal} -- -{}", child.id())]));
    child.wait().unwrap();
    for (id, home) in started {
        // A process that nobody has reaped yet has no command line.
        let runs = || {
            fs::read(Path::new("/proc").join(&id).join("cmdline")).is_ok_and(|it| !it.is_empty())
        };
        eventually("it is gone", async || (!runs() && !Path::new(&home).exists()).then_some(()))
            .await;
    }
}

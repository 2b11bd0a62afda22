//! Output that cannot be written, and a server that does not answer.

#![expect(clippy::disallowed_methods, reason = "it waits for a real process")]

use std::{
    fs::{self, File},
    net::TcpListener,
    process::{Command, Stdio},
    time::Duration,
};

use super::{reconvoy, with_file};

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reconvoy"));
    command.args(arguments.split(' ')).env("KUBECONFIG", "no-such-kubeconfig");
    command
}

fn full() -> File {
    File::options().write(true).open("/dev/full").unwrap()
}

fn unread_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn output_that_is_lost_is_a_failure_unless_its_reader_has_had_enough() {
    let check = "check -f ../docs/cluster-network.yaml";
    for arguments in [
        "--help",
        "graph",
        "manifests",
        "completions bash",
        check,
        "agent unit",
        "sim list",
        "sim schema",
    ] {
        let output = command(arguments).stdout(full()).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments}");
        assert!(
            String::from_utf8(output.stderr).unwrap().contains("standard output cannot be written")
        );
        assert!(
            command(arguments).stdout(unread_pipe()).status().unwrap().success(),
            "{arguments}"
        );
    }
}

#[test]
fn a_key_that_nobody_has_read_leaves_no_public_half() {
    let folder = tempfile::tempdir().unwrap();
    for output in [Stdio::from(full()), unread_pipe().into()] {
        let mut keygen = command("agent keygen --public-key-out new.pem");
        assert_eq!(
            keygen.current_dir(&folder).stdout(output).output().unwrap().status.code(),
            Some(1)
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}

#[test]
fn a_message_that_nobody_reads_changes_no_exit_status() {
    for arguments in ["sim run missing.yaml", "check -f missing.yaml", "no-such-command"] {
        assert_eq!(
            command(arguments).stderr(unread_pipe()).status().unwrap().code(),
            Some(2),
            "{arguments}"
        );
    }
}

#[test]
fn an_interrupted_search_leaves_a_report_that_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let mut search = command("sim run --seeds 100000 --jobs 1 --junit report.xml")
        .current_dir(&folder)
        .spawn()
        .unwrap();
    let report = || fs::read_to_string(folder.path().join("report.xml")).unwrap_or_default();
    (0..600)
        .take_while(|_| report().is_empty())
        .for_each(|_| std::thread::sleep(Duration::from_millis(50)));
    search.kill().and_then(|()| search.wait()).unwrap();
    assert!(report().contains(r#"<error message="the search has not finished""#), "{}", report());
}

#[test]
fn a_key_with_an_escape_does_not_reach_the_terminal() {
    let network = r#"{apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {"\e[2J": 1}}"#;
    let (_, _, said) = with_file("check -f", network);
    assert!(said.contains(r"spec.\u001b[2J: no such field"), "{said:?}");
}

#[test]
fn a_silent_server_is_given_up() {
    let (listener, folder) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (server, file) = (listener.local_addr().unwrap(), folder.path().join("config"));
    let config = format!(
        "{{current-context: a, clusters: [{{name: a, cluster: {{server: 'http://{server}'}}}}], contexts: [{{name: a, context: {{cluster: a, user: a}}}}], users: [{{name: a, user: {{}}}}]}}"
    );
    fs::write(&file, config).unwrap();
    let ask = |name| {
        let arguments = format!("{name} --kubeconfig {}", file.display());
        std::thread::spawn(move || reconvoy(&arguments))
    };
    for command in ["status", "init", "route example.com"].map(ask) {
        let (status, _, said) = command.join().unwrap();
        assert!(status == 1 && said.contains("has not answered"), "{said}");
    }
}

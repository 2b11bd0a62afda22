//! Against the real kube-apiserver, kube-controller-manager, kubectl, Helm and charts.

mod clients;
mod differential;
mod operations;
mod operator;
mod outside;
mod upgrade;

use std::{io::Write, process::Command};

use reconvoy_tests::{ControlPlane, Running, tools};
use serde_json::Value;

#[tokio::test]
async fn real_controllers_behave() {
    let plane = ControlPlane::with_controllers().await;
    crate::controllers::behave(&plane.rest().await).await;
}

/// Runs a command with this text on its standard input.
fn feed(command: &mut Command, input: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    tools::run(command.stdin(file.reopen().unwrap()))
}

fn apply(plane: &ControlPlane, manifests: &str) {
    feed(plane.command("kubectl").args(["apply", "--server-side", "-f", "-"]), manifests);
}

fn install_crd(plane: &ControlPlane) {
    apply(
        plane,
        &tools::run(Command::new(tools::built("reconvoy")).args(["manifests", "--crd-only"])),
    );
    tools::run(plane.command("kubectl").args([
        "wait",
        "--for=condition=Established",
        "crd",
        "--all",
    ]));
}

fn start_operator(plane: &ControlPlane, user: &str, name: &str, flags: &[&str]) -> Running {
    let mut command = tools::confined(tools::built("reconvoy"), &plane.kubeconfig(user));
    command
        .env("HOSTNAME", name)
        .args(["operator", "--helm"])
        .arg(tools::program("helm"))
        .args(flags);
    Running::start(&command, &plane.folder().join(format!("{name}.log")))
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

fn is_ready(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == object["metadata"]["generation"]
}

//! Real clients against `reconvoy sim serve`.

mod commands;
mod control_plane;
mod load;

use std::{path::PathBuf, process::Command};

use reconvoy_tests::{Rest, Running, eventually, tools};

struct Served {
    server: Running,
    kubeconfig: PathBuf,
    folder: tempfile::TempDir,
}

impl Served {
    /// `launcher` is a program and its arguments that run the server, if any.
    async fn start(launcher: &[&str], flags: &[&str]) -> Self {
        let (folder, program) = (tempfile::tempdir().unwrap(), tools::built("reconvoy"));
        let kubeconfig = folder.path().join("kubeconfig");
        let words =
            [launcher, &[program.to_str().unwrap(), "sim", "serve", "--port", "0"], flags].concat();
        let mut serve = tools::confined(words[0], &kubeconfig);
        serve.args(&words[1..]).arg("--kubeconfig-out").arg(&kubeconfig);
        let server = Running::start(&serve, &folder.path().join("serve.log"));
        eventually("it listens", async || server.output().contains("http://").then_some(())).await;
        Self { server, kubeconfig, folder }
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = tools::confined(tools::program(program), &self.kubeconfig);
        command.args(arguments.split(' '));
        command
    }

    fn url(&self) -> String {
        self.server.output().lines().next().unwrap().into()
    }

    fn rest(&self) -> Rest {
        Rest(kube::Config::new(self.url().parse().unwrap()).try_into().unwrap())
    }
}

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: 'app:1'}, {name: sidecar, image: 'mesh:1'}]}
";

#[tokio::test]
async fn kubectl_and_helm_work_against_the_simulator() {
    let served = Served::start(&[], &["--controllers"]).await;
    let command = |program, arguments: &str| served.command(program, arguments);
    let kubectl = |arguments: &str| tools::run(&mut command("kubectl", arguments));

    assert_eq!(kubectl("get nodes -o name"), "node/node-1\nnode/node-2\nnode/node-3\n");
    let watcher = Running::start(
        &command("kubectl", "get deployments -w"),
        &served.folder.path().join("watch.log"),
    );
    tools::feed(&mut command("kubectl", "apply -f -"), WEB);
    assert!(
        kubectl("rollout status deployment/web --timeout=60s").contains("successfully rolled out")
    );
    eventually("the watch shows changes", async || {
        (watcher.output().matches("web").count() > 1).then_some(())
    })
    .await;

    let containers =
        || kubectl("get deployment web -o jsonpath={.spec.template.spec.containers[*].image}");
    kubectl(
        r#"patch deployment web -p {"spec":{"template":{"spec":{"containers":[{"name":"extra","image":"extra:1"}]}}}}"#,
    );
    tools::feed(
        &mut command("kubectl", "apply -f -"),
        &WEB.replace(", {name: sidecar, image: 'mesh:1'}", ""),
    );
    assert_eq!(
        containers(),
        "extra:1 app:1",
        "a client-side apply removes only what it had applied"
    );
    tools::feed(
        &mut command("kubectl", "apply --server-side -f -"),
        &WEB.replace("app:1", "app:2"),
    );
    assert_eq!(containers(), "extra:1 app:2 mesh:1");
    kubectl("scale deployment web --replicas=2");
    kubectl("rollout status deployment/web --timeout=60s");
    kubectl("delete deployment web --cascade=foreground");
    assert_eq!(kubectl("get pods -o name"), "");

    kubectl("create namespace cilium");
    for version in ["1.18.4", "1.19.4"] {
        tools::run(
            command("helm", "upgrade --install cilium -n cilium --wait --timeout=120s")
                .arg(tools::chart(version)),
        );
    }
    assert!(
        tools::run(&mut command("helm", "get metadata cilium -n cilium")).contains("REVISION: 2")
    );
    let images = kubectl(
        "get pods -n cilium -l k8s-app=cilium -o jsonpath={.items[*].spec.containers[0].image}",
    );
    assert!(images.contains("cilium:v1.19.4"), "{images}");
    assert!(served.server.terminate().await.success());
}

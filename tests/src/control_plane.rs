//! etcd, kube-apiserver and kube-controller-manager on free loopback ports.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Rest, Running, eventually, process::free_ports, tools};

/// `admin` and `operator` may do anything, and `limited` what a test grants it. The requests of
/// those two are audited. `node` is the kubelet of `node-1`.
const USERS: [(&str, &str); 4] = [
    ("admin", "system:masters"),
    ("operator", "system:masters"),
    ("limited", "tests"),
    ("node", "system:nodes"),
];
const CONTROLLERS: &str =
    "daemonset,deployment,replicaset,statefulset,job,garbagecollector,namespace,disruption";

pub struct ControlPlane {
    // In the order in which they must end.
    manager: Option<Running>,
    api_server: Option<Running>,
    etcd: Option<Running>,
    folder: TempDir,
    ports: [u16; 3],
    /// Without a controller that makes default accounts, that plug-in refuses every pod.
    admits_accounts: bool,
}

impl ControlPlane {
    /// An API server with no controllers.
    pub async fn start() -> Self {
        Self::launch(false).await
    }

    /// The same with the ServiceAccount admission plug-in too.
    pub async fn with_every_plug_in() -> Self {
        Self::launch(true).await
    }

    async fn launch(admits_accounts: bool) -> Self {
        let (folder, ports @ [_, _, port]) = (TempDir::new().unwrap(), free_ports());
        let path = folder.path();
        tools::run(
            Command::new("openssl").args(["genrsa", "-out", "sa.key", "2048"]).current_dir(path),
        );
        // Made of the private key, which only this folder has.
        let key = fs::read_to_string(path.join("sa.key")).unwrap();
        let secret: String =
            key.chars().filter(char::is_ascii_alphanumeric).skip(900).take(32).collect();
        let tokens: String = USERS
            .iter()
            .map(|(user, group)| {
                let name = if *user == "node" { "system:node:node-1" } else { user };
                format!("{user}{secret},{name},{name},{group}\n")
            })
            .collect();
        fs::write(path.join("tokens.csv"), tokens).unwrap();
        let rules = json!([{"level": "Metadata", "users": ["operator", "limited"]}]);
        fs::write(
            path.join("audit.json"),
            json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string(),
        )
        .unwrap();
        for (user, _) in USERS {
            let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": path.join("certs/apiserver.crt")});
            let config = json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "test",
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": format!("{user}{secret}")}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            });
            fs::write(path.join(format!("{user}.kubeconfig")), config.to_string()).unwrap();
        }
        let mut plane =
            Self { etcd: None, api_server: None, manager: None, folder, ports, admits_accounts };
        plane.start_etcd();
        plane.restart_api_server().await;
        plane
    }

    fn start_etcd(&mut self) {
        let [url, peer, _] = self.ports.map(|port| format!("http://127.0.0.1:{port}"));
        let flags = format!(
            "--data-dir data --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} --unsafe-no-fsync"
        );
        self.etcd = Some(spawn(self.folder(), "etcd", &flags));
    }

    fn etcdctl(&self, arguments: &str) -> String {
        let mut command = self.command("etcdctl");
        command.arg(format!("--endpoints=127.0.0.1:{}", self.ports[0])).current_dir(self.folder());
        tools::run(command.args(arguments.split(' ')))
    }

    pub fn back_up(&self) {
        self.etcdctl("snapshot save backup");
    }

    /// Takes etcd back to the backup, and leaves the API server down. With `raises_revision` it goes on
    /// from a higher revision than it ever had, and knows nothing before that.
    pub fn restore(&mut self, raises_revision: bool) {
        let revision = |plane: &Self| {
            let reply: Value = plane.etcdctl("get nothing -w json").parse().unwrap();
            reply["header"]["revision"].as_u64().unwrap()
        };
        self.api_server = None;
        let highest = revision(self);
        self.etcd = None;
        fs::remove_dir_all(self.folder().join("data")).unwrap();
        self.etcdctl("snapshot restore backup --data-dir data");
        self.start_etcd();
        // Before etcd 3.5 there is no flag for this.
        if raises_revision {
            (revision(self)..=highest).for_each(|_| drop(self.etcdctl("put filler x")));
            self.etcdctl(&format!("compact {}", revision(self)));
        }
    }

    /// An API server with the workload controllers and the garbage collector.
    pub async fn with_controllers() -> Self {
        let mut plane = Self::start().await;
        let flags = format!(
            "--kubeconfig admin.kubeconfig --controllers {CONTROLLERS} --leader-elect=false --secure-port 0 --kube-api-qps 200"
        );
        plane.manager = Some(spawn(plane.folder(), "kube-controller-manager", &flags));
        plane
    }

    /// Kills the API server if it runs, and starts it.
    pub async fn restart_api_server(&mut self) {
        self.api_server = None;
        let [etcd, _, port] = self.ports;
        let disabled = if self.admits_accounts { "" } else { "ServiceAccount" };
        let flags = format!(
            "--etcd-servers http://127.0.0.1:{etcd} --cert-dir certs --secure-port {port} --bind-address 127.0.0.1 \
             --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-account-key-file sa.key \
             --service-account-signing-key-file sa.key --service-account-issuer test --token-auth-file tokens.csv \
             --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --service-cluster-ip-range 10.96.0.0/12 --allow-privileged \
             --disable-admission-plugins={disabled} --audit-policy-file audit.json --audit-log-path audit.log"
        );
        self.api_server = Some(spawn(self.folder(), "kube-apiserver", &flags));
        let ready = async || {
            self.command("kubectl")
                .args(["get", "--raw", "/readyz"])
                .output()
                .unwrap()
                .status
                .success()
                .then_some(())
        };
        eventually("the API server is ready", ready).await;
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder().join(format!("{user}.kubeconfig"))
    }

    /// Adds a user with the token of a ServiceAccount in `kube-system`, under the account's name.
    pub fn log_in_as(&self, account: &str) {
        let token = tools::run(self.command("kubectl").args([
            "create",
            "token",
            "-n",
            "kube-system",
            account,
        ]));
        let mut config: Value =
            fs::read_to_string(self.kubeconfig("admin")).unwrap().parse().unwrap();
        config["users"][0]["user"]["token"] = token.trim().into();
        fs::write(self.kubeconfig(account), config.to_string()).unwrap();
    }

    /// kubectl or Helm, as the administrator.
    pub fn command(&self, program: &str) -> Command {
        tools::confined(tools::program(program), &self.kubeconfig("admin"))
    }

    pub async fn client(&self, user: &str) -> kube::Client {
        tools::client(&self.kubeconfig(user)).await
    }

    pub async fn rest(&self) -> Rest {
        Rest(self.client("admin").await)
    }

    /// The audit events so far.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder().join("audit.log")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

fn spawn(folder: &Path, program: &str, flags: &str) -> Running {
    let mut command = tools::confined(tools::program(program), &folder.join("admin.kubeconfig"));
    Running::start(command.args(flags.split_whitespace()), &folder.join(format!("{program}.log")))
}

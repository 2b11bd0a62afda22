//! The programs and charts that the real-control-plane tests need, fetched on first use.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "v3.5.16";
pub const CILIUM_VERSIONS: [&str; 5] = ["1.15.19", "1.16.19", "1.17.12", "1.18.4", "1.19.4"];

fn cache() -> PathBuf {
    let home = || env::home_dir().expect("a home folder").join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("reconvoy")
}

/// Runs a command to its end, and returns its output.
pub fn run(command: &mut Command) -> String {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?} cannot be run: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

/// Runs a command with this text on its standard input.
pub fn feed(command: &mut Command, input: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    run(command.stdin(file.reopen().unwrap()))
}

/// The folder of an etcd that is new enough for streaming lists: `RECONVOY_ETCD`, or else a download.
fn etcd() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) = env::var_os("RECONVOY_ETCD") {
            return folder.into();
        }
        let release = format!(
            "etcd-{ETCD}-linux-{}",
            if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
        );
        let (folder, archive) = (cache().join(&release), cache().join("etcd.tar.gz"));
        if !folder.exists() {
            let url = format!(
                "https://github.com/etcd-io/etcd/releases/download/{ETCD}/{release}.tar.gz"
            );
            run(Command::new("curl").args(["-fsSL", "--create-dirs", &url, "-o"]).arg(&archive));
            run(Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(cache()));
        }
        folder
    });
    &FOLDER
}

/// etcd, helm, kubectl or a Kubernetes server.
pub fn program(name: &str) -> PathBuf {
    if name.starts_with("etcd") {
        return etcd().join(name);
    }
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = cache().join(format!("kubernetes-{KUBERNETES}"));
        if !prefix.join("bin/kube-apiserver").exists() {
            let packages =
                ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}"));
            let options = ["create", "-y", "-q", "-c", "conda-forge", "kubernetes-helm=4"];
            run(Command::new("micromamba").args(options).args(packages).arg("-p").arg(&prefix));
        }
        prefix.join("bin")
    });
    FOLDER.join(name)
}

/// kopf, with all that the example in Python needs.
pub fn kopf() -> PathBuf {
    let folder = cache().join("kopf");
    if !folder.join("bin/kopf").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        let requirements =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/kopf/requirements.txt");
        run(Command::new(folder.join("bin/pip")).args(["install", "-q", "-r", requirements]));
    }
    folder.join("bin/kopf")
}

/// The folder of Cilium's charts: `RECONVOY_CHARTS`, or else a download.
pub fn charts() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(folder) = env::var_os("RECONVOY_CHARTS") {
            return folder.into();
        }
        let folder = cache().join("charts");
        std::fs::create_dir_all(&folder).unwrap();
        for version in
            CILIUM_VERSIONS.iter().filter(|it| !folder.join(format!("cilium-{it}.tgz")).exists())
        {
            let pull = ["pull", "cilium", "--repo", "https://helm.cilium.io", "--version", version];
            run(Command::new(program("helm"))
                .env("KUBECONFIG", folder.join("no-cluster"))
                .args(pull)
                .arg("--destination")
                .arg(&folder));
        }
        folder
    });
    &FOLDER
}

pub fn chart(version: &str) -> PathBuf {
    charts().join(format!("cilium-{version}.tgz"))
}

/// A binary of this workspace, from the same build as the tests.
pub fn built(name: &str) -> PathBuf {
    let this = env::current_exe().unwrap();
    let path = this.ancestors().skip(1).take(2).map(|it| it.join(name)).find(|it| it.is_file());
    path.unwrap_or_else(|| {
        panic!("{name} has not been built; run the tests with --workspace, and without --test")
    })
}

/// A command that can reach no cluster but the one in `kubeconfig`, and keeps its caches beside it.
pub fn confined(program: impl AsRef<Path>, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command.env("KUBECONFIG", kubeconfig).env("HOME", kubeconfig.parent().unwrap());
    command
}

/// A client of the cluster in `kubeconfig`, whatever proxy the environment names.
pub async fn client(kubeconfig: &Path) -> kube::Client {
    let file = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

/// A CRD that is not ours to ship: from `RECONVOY_CRDS`, or else a download.
pub fn crd(file: &str) -> PathBuf {
    if let Some(folder) = env::var_os("RECONVOY_CRDS") {
        return Path::new(&folder).join(file);
    }
    let source = match file {
        "openshift-proxy-crd.yaml" => {
            "openshift/api/72066cc9718b/config/v1/zz_generated.crd-manifests/0000_03_config-operator_01_proxies.crd.yaml"
        }
        _ => "cilium/cilium/v1.18.4/pkg/k8s/apis/cilium.io/client/crds/v2/ciliumnodeconfigs.yaml",
    };
    let path = cache().join(file);
    if !path.exists() {
        let url = format!("https://raw.githubusercontent.com/{source}");
        run(Command::new("curl").args(["-fsSL", "--create-dirs", &url, "-o"]).arg(&path));
    }
    path
}

pub fn apply(mut kubectl: Command, manifests: &str) {
    feed(kubectl.args(["apply", "--server-side", "-f", "-"]), manifests);
}

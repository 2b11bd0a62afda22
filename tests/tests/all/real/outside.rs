//! Crates outside the workspace, built as the docs say. These are slow because they run Cargo.

use std::{fs, path::Path, process::Command};

use reconvoy_tests::tools::run;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Writes out the code blocks of a page whose first line is a comment that names a file.
fn extract(page: &str, into: &Path, repositories: &Path) {
    let text = fs::read_to_string(workspace().join("docs").join(page)).unwrap();
    for block in text.split("```").skip(1).step_by(2) {
        let code = block.split_once('\n').unwrap().1;
        let name = code.lines().next().unwrap().trim_start_matches(['#', '/', ' ']);
        if !name.contains(' ') && (name.ends_with(".rs") || name.ends_with(".toml")) {
            fs::create_dir_all(into.join(name).parent().unwrap()).unwrap();
            fs::write(
                into.join(name),
                code.replace("file:///path/to", &format!("file://{}", repositories.display())),
            )
            .unwrap();
        }
    }
}

fn cargo(folder: &Path, arguments: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .env("CARGO_TARGET_DIR", workspace().join("target"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    run(cargo.args(arguments.split(' ')).current_dir(folder))
}

fn commit(folder: &Path, tag: &str) {
    let identity =
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"];
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", tag], &["tag", tag]] {
        run(Command::new("git").args(identity).args(arguments).current_dir(folder));
    }
}

/// A folder with a git repository `reconvoy` that holds the workspace as it is now.
fn repositories() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let files = run(Command::new("git")
        .args(["ls-files", "-co", "--exclude-standard"])
        .current_dir(workspace()));
    for file in files.lines().filter(|file| workspace().join(file).exists()) {
        let copy = folder.path().join("reconvoy").join(file);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(workspace().join(file), copy).unwrap();
    }
    commit(&folder.path().join("reconvoy"), "now");
    folder
}

#[test]
fn the_tutorial_passes_and_its_binary_has_neither_simulator_nor_reconcilers() {
    let folder = repositories();
    let project = folder.path().join("greeter");
    extract("tutorial.md", &project, folder.path());
    // The same versions and target folder, so that what is built already is not built again.
    fs::copy(workspace().join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    assert!(cargo(&project, "test").contains("1 passed"));
    let linked = cargo(&project, "tree --edges normal");
    assert!(linked.contains("reconvoy v") && !linked.contains("reconvoy-"), "{linked}");
}

/// A release of a controller that keeps its name in a ConfigMap, unless a later one has been there.
fn release(folder: &Path, number: u32, kube: &str, openapi: &str) {
    let manifest = format!(
        "[package]\nname = 'greeter'\nversion = '{number}.0.0'\nedition = '2024'\n[dependencies]\n\
         kube = {{ version = '{kube}', default-features = false, features = ['client'] }}\n\
         k8s-openapi = {{ version = '{openapi}', features = ['v1_34'] }}\n"
    );
    let source = format!(
        r#"pub use kube;
        pub async fn run(client: kube::Client) -> kube::Result<()> {{
            let maps = kube::Api::<k8s_openapi::api::core::v1::ConfigMap>::default_namespaced(client);
            let mut map = maps.get("greeting").await?;
            let release = map.data.get_or_insert_default().entry("release".into()).or_default();
            *release = release.clone().max("{number}".into());
            maps.replace("greeting", &Default::default(), &map).await?;
            std::future::pending().await
        }}"#
    );
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/lib.rs"), source).unwrap();
    commit(folder, &format!("v{number}"));
}

#[test]
fn two_revisions_on_different_kube_majors_run_together() {
    let folder = repositories();
    release(&folder.path().join("greeter"), 1, "4", "0.28");
    release(&folder.path().join("greeter"), 2, "5", "0.29");
    let project = folder.path().join("upgrade-tests");
    extract("upgrades.md", &project, folder.path());
    assert!(cargo(&project, "test").contains("1 passed"));
    let linked = cargo(&project, "tree");
    assert!(linked.contains("kube v4.") && linked.contains("kube v5."), "{linked}");
}

/// Installs the command from `source`, and runs the README's first example far from any checkout.
fn installs_and_simulates(folder: &Path, source: &str) {
    cargo(folder, &format!("install --debug --root installed {source}"));
    let mut command = Command::new(folder.join("installed/bin/reconvoy"));
    let said = run(command.args(["sim", "run", "--seeds", "1"]).current_dir("/"));
    assert!(said.contains("PASS upgrade"), "{said}");
}

#[test]
#[ignore = "takes minutes"]
fn the_command_works_when_installed_from_git() {
    let folder = repositories();
    let url = format!("file://{}/reconvoy", folder.path().display());
    installs_and_simulates(folder.path(), &format!("--locked --git {url} reconvoy-cli"));
}

#[test]
#[ignore = "takes minutes"]
fn the_command_works_when_installed_from_its_packages() {
    const LIBRARIES: [&str; 4] =
        ["reconvoy", "reconvoy-sim", "reconvoy-reconcilers", "reconvoy-scenarios"];
    let libraries = LIBRARIES.join(" -p ");
    cargo(
        workspace(),
        &format!("package --allow-dirty --no-verify -p reconvoy-cli -p {libraries}"),
    );
    let folder = tempfile::tempdir().unwrap();
    let id = cargo(workspace(), "pkgid reconvoy");
    let version = id.trim().rsplit('@').next().unwrap();
    let unpack = |name: &str| {
        let file = format!("target/package/{name}-{version}.crate");
        let into = folder.path().join(name);
        fs::create_dir(&into).unwrap();
        let mut tar = Command::new("tar");
        run(tar
            .arg("-xf")
            .arg(workspace().join(file))
            .arg("--strip-components=1")
            .current_dir(&into));
        assert!(into.join("LICENSE").exists(), "{name} has no licence");
        format!("--config patch.crates-io.{name}.path={into:?}")
    };
    unpack("reconvoy-cli");
    let patches = LIBRARIES.map(unpack).join(" ");
    installs_and_simulates(folder.path(), &format!("--path reconvoy-cli {patches}"));
}

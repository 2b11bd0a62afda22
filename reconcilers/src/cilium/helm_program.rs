//! The real Helm, run as a child process.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use reconvoy::{Error, Result, async_trait};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    chart::local_file,
    helm::{Helm, Revision, Upgrade},
};
use crate::{
    model::digest,
    spec::cilium::{OWN_CHARTS, Release},
    support::{paths, secrecy::without_secrets, yaml},
};

/// A label on our revisions: a digest of their version and values. Helm copies labels to later
/// revisions, so one that does not fit shows that someone else made those.
const SEAL: &str = "reconvoy.dev/seal";

/// Ends Helm when our end of a pipe closes, which even SIGKILL brings about. The first line on the
/// pipe is Helm's input, so that values appear in no file and no argument list. It waits for both
/// children, since an operator that is process 1 would inherit them as zombies.
const TETHER: &str = r#"IFS= read -r input; exec 3<&0
printf '%s\n' "$input" | "$@" 3<&- & helm=$!
{ read -r _ <&3; kill "$helm"; } >/dev/null 2>&1 & tether=$!
wait "$helm"; status=$?; { kill "$tether"; wait; } 2>/dev/null; exit "$status""#;

/// Runs the `helm` program, version 4, through `sh`. A run ends when this process does.
#[derive(Clone, Debug)]
#[must_use]
pub struct HelmProgram {
    program: PathBuf,
    cluster_flags: Vec<OsString>,
    allowed_charts: Vec<String>,
    no_proxy: Option<String>,
}

impl HelmProgram {
    /// Uses this program, with the cluster that it would choose by itself.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let (cluster_flags, allowed_charts) = Default::default();
        Self { program: program.into(), cluster_flags, allowed_charts, no_proxy: None }
    }

    /// Chooses the kubeconfig file.
    pub fn kubeconfig(mut self, file: &Path) -> Self {
        self.cluster_flags.extend(["--kubeconfig".into(), file.into()]);
        self
    }

    /// Chooses the kubeconfig's context.
    pub fn context(mut self, name: &str) -> Self {
        self.cluster_flags.extend(["--kube-context".into(), name.into()]);
        self
    }

    /// Has Helm reach this host, the API server's, directly. Charts still come through any proxy in
    /// this process's environment.
    pub fn bypass_proxy_for(mut self, host: &str) -> Self {
        let inherited = ["NO_PROXY", "no_proxy"].iter().filter_map(|name| std::env::var(name).ok());
        let all: Vec<_> = inherited.chain([host.trim_matches(['[', ']']).into()]).collect();
        self.no_proxy = Some(all.join(","));
        self
    }

    /// Allows charts at or under this reference or path, in place of the default: Cilium's own.
    pub fn allow_charts(mut self, source: &str) -> Self {
        self.allowed_charts.push(source.trim_end_matches('/').into());
        self
    }

    /// Sets the name that the API server's certificate must have, in place of its address.
    pub fn tls_server_name(mut self, name: &str) -> Self {
        self.cluster_flags.extend(["--kube-tls-server-name".into(), name.into()]);
        self
    }

    /// Its output, or its complaint.
    async fn run(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = Command::new("sh");
        command
            .args(["-c", TETHER, "sh"])
            .arg(&self.program)
            .args(&self.cluster_flags)
            .args(arguments);
        command.envs(self.no_proxy.iter().map(|list| ("NO_PROXY", list)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let run = async {
            let mut child = command.spawn()?;
            let mut tether = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
            tether.write_all(format!("{input}\n").as_bytes()).await?;
            child.wait_with_output().await
        };
        match run.await {
            Ok(it) if it.status.success() => Ok(String::from_utf8_lossy(&it.stdout).into()),
            Ok(it) => fail!("{}", gist(&String::from_utf8_lossy(&it.stderr))),
            Err(error) => fail!("{} could not be run: {error}", self.program.display()),
        }
    }

    async fn json(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&[arguments, &["-o", "json"]].concat(), "").await?)?)
    }

    /// The first allowed source that has this version of the chart.
    async fn locate<'a>(&self, chart: &'a str, version: &str) -> Result<&'a str> {
        const FIELD: &str = "spec.cilium.helm.chart";
        let given: Vec<_> = self.allowed_charts.iter().map(String::as_str).collect();
        let allowed = if given.is_empty() { &OWN_CHARTS[..] } else { &given };
        // Older versions are only in the classic repository.
        let sources = if chart == OWN_CHARTS[0] { OWN_CHARTS.to_vec() } else { vec![chart] };
        let mut complaints = Vec::new();
        for source in sources.into_iter().filter(|it| is_allowed(it, allowed)) {
            match self.run_on((source, version), &["show", "chart"], None, "").await {
                Ok(card) if card.lines().any(|it| it == format!("version: {version}")) => {
                    return Ok(source);
                }
                // Helm ignores --version for a file, and would install whatever it holds.
                Ok(_) => block!(
                    "WrongChart",
                    "{FIELD}: {source} is not version {version}; point at one that is"
                ),
                Err(complaint) => complaints.push(format!("{source}: {complaint}")),
            }
        }
        if complaints.is_empty() {
            let (allowed, remedy) =
                (allowed.join(", "), "name one of those, or give it --allow-charts");
            block!("ChartNotAllowed", "{FIELD}: the operator allows only {allowed}; {remedy}");
        }
        fail!("{FIELD}: version {version} cannot be had from {}", complaints.join("; or from "))
    }

    /// Runs a command that takes a chart, and perhaps a release before that.
    async fn run_on(
        &self,
        (source, version): (&str, &str),
        command: &[&str],
        release: Option<&str>,
        input: &str,
    ) -> Result<String> {
        let file = local_file(source, version).map(|it| it.display().to_string());
        let is_repository = source.starts_with("http") && !source.contains(".tgz");
        let (flags, chart): (&[&str], _) = match &file {
            None if is_repository => (&["--repo", source], "cilium"),
            file => (&[], file.as_deref().unwrap_or(source)),
        };
        let arguments =
            [command, flags, &["--version", version, "--"], release.as_slice(), &[chart]];
        self.run(&arguments.concat(), input).await
    }

    async fn with_values(&self, command: &[&str], upgrade: &Upgrade) -> Result<String> {
        let Upgrade { release, chart, version, values, .. } = upgrade;
        let chart = (self.locate(chart, version).await?, &**version);
        let command = [command, &["--values", "-", "-n", &release.namespace]].concat();
        let output = self.run_on(chart, &command, Some(&release.name), &values.to_string()).await;
        output.map_err(|complaint| Error::msg(without_secrets(&complaint.to_string(), values)))
    }
}

/// Helm's error on one line, without the warnings before it and the advice after it.
fn gist(complaint: &str) -> String {
    let error = complaint.find("Error: ").map_or(complaint, |at| &complaint[at + 7..]);
    let lines = error.lines().map(str::trim).take_while(|it| !it.starts_with("Use --debug"));
    lines.filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" ")
}

fn is_allowed(chart: &str, sources: &[&str]) -> bool {
    sources.iter().filter_map(|source| chart.strip_prefix(source)).any(|rest| {
        rest.is_empty() || (rest.starts_with('/') && !rest.contains("..") && !rest.contains('%'))
    })
}

fn seal(version: &str, values: &Value) -> String {
    digest(&format!("{version} {}", serde_json::json!(paths::texts(values))))
}

#[async_trait]
impl Helm for HelmProgram {
    async fn latest(&self, Release { name, namespace }: &Release) -> Result<Option<Revision>> {
        let history = match self.json(&["history", name, "-n", namespace, "--max", "1"]).await {
            Err(error) if error.to_string().contains("release: not found") => return Ok(None),
            history => history?,
        };
        let number = serde_json::from_value::<u32>(history[0]["revision"].clone())?;
        let revision = &number.to_string();
        let get = async |part| {
            self.json(&["get", part, name, "-n", namespace, "--revision", revision]).await
        };
        let (metadata, values) = (get("metadata").await?, get("values").await?);
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let is_rollback =
            history[0]["description"].as_str().is_some_and(|it| it.starts_with("Rollback"));
        let is_sealed =
            metadata["labels"].get(SEAL).map(|it| *it == seal(text("version"), &values));
        let is_plain = text("chart") == "cilium" && metadata["dependencies"][0].is_null();
        Ok((text("status") != "uninstalled").then(|| Revision {
            is_ours: if is_rollback { Some(false) } else { is_sealed },
            other_chart: (!is_plain).then(|| text("chart").into()),
            ..Revision::new(number, text("status"), text("version"), values)
        }))
    }

    async fn applied(&self, release: &Release, number: u32) -> Result<Vec<Value>> {
        let (Release { name, namespace }, number) = (release, &number.to_string());
        let arguments = ["get", "manifest", name, "-n", namespace, "--revision", number];
        yaml::rendered(&self.run(&arguments, "").await?).map_err(Error::msg)
    }

    async fn render(&self, upgrade: &Upgrade) -> Result<Vec<Value>> {
        // The chart looks things up in the cluster, and asks for its version and kinds.
        let command =
            ["template", "--dry-run=server", "--is-upgrade", "--take-ownership", "--no-hooks"];
        yaml::rendered(&self.with_values(&command, upgrade).await?).map_err(Error::msg)
    }

    async fn default_values(&self, chart: &str, version: &str) -> Result<Option<String>> {
        let chart = (self.locate(chart, version).await?, version);
        Ok(self.run_on(chart, &["show", "values"], None, "").await.ok())
    }

    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()> {
        let owns = format!("--take-ownership={}", upgrade.takes_ownership);
        let seal = format!("--labels={SEAL}={}", seal(&upgrade.version, &upgrade.values));
        let flags =
            "--install --reset-values --server-side=true --force-conflicts --create-namespace";
        let command: Vec<_> =
            ["upgrade", &owns, &seal].into_iter().chain(flags.split(' ')).collect();
        self.with_values(&command, upgrade).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("oci://quay.io/cilium/charts/cilium", true)]
    #[case("https://helm.cilium.io/cilium-1.18.4.tgz", true)]
    #[case("https://helm.cilium.io.example.com/cilium-1.18.4.tgz", false)]
    #[case("oci://quay.io/cilium/charts/cilium/../../../other/chart", false)]
    #[case("/tmp/chart", false)]
    fn only_ciliums_own_charts_are_allowed_by_default(#[case] chart: &str, #[case] allowed: bool) {
        assert_eq!(is_allowed(chart, &OWN_CHARTS), allowed);
    }

    #[test]
    fn a_complaint_keeps_the_value_that_it_names() {
        let complaint = "WARNING: x\nError: values don't fit:\ncilium:\n- at '/MTU': got string\n\nUse --debug\n";
        assert_eq!(gist(complaint), "values don't fit: cilium: - at '/MTU': got string");
    }
}

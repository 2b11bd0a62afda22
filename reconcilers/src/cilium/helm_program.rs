//! The real Helm, run as a child process.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Stdio,
};

use reconvoy::{Error, Outcome, Result, async_trait};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Helm, Release, Revision, Upgrade};
use crate::secrecy::without_secrets;

/// Ends Helm when our end of a pipe closes, which even SIGKILL brings about. The first line on the
/// pipe is Helm's input, so that values appear in no file and no argument list.
const TETHER: &str = r#"IFS= read -r input; exec 3<&0
printf '%s\n' "$input" | "$@" 3<&- & helm=$!
{ read -r _ <&3; kill "$helm"; } >/dev/null 2>&1 & tether=$!
wait "$helm"; status=$?; kill "$tether" 2>/dev/null; exit "$status""#;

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
        Self {
            program: program.into(),
            cluster_flags: Vec::new(),
            allowed_charts: Vec::new(),
            no_proxy: None,
        }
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
        self.no_proxy = Some(
            inherited.chain([host.trim_matches(['[', ']']).into()]).collect::<Vec<_>>().join(","),
        );
        self
    }

    /// Allows charts at or under this reference or path. Once one is allowed, all others are refused.
    pub fn allow_charts(mut self, source: &str) -> Self {
        self.allowed_charts.push(source.trim_end_matches('/').into());
        self
    }

    /// Its output, or the last line of its complaint.
    async fn run(&self, arguments: &[&str], input: &str) -> Result<Result<String, String>> {
        let mut command = Command::new("sh");
        command
            .args(["-c", TETHER, "sh"])
            .arg(&self.program)
            .args(&self.cluster_flags)
            .args(arguments);
        command.envs(self.no_proxy.iter().map(|list| ("NO_PROXY", list)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let failed = |error: std::io::Error| {
            Error::msg(format!("{} could not be run: {error}", self.program.display()))
        };
        let mut child = command.spawn().map_err(failed)?;
        let mut tether = child.stdin.take();
        if let Some(pipe) = &mut tether {
            pipe.write_all(format!("{input}\n").as_bytes()).await.map_err(failed)?;
        }
        let output = child.wait_with_output().await.map_err(failed)?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        Ok(match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => Err(complaint
                .lines()
                .rfind(|it| it.starts_with("Error"))
                .unwrap_or(complaint.trim())
                .into()),
        })
    }

    fn locate(&self, chart: &str, version: &str) -> Result<String> {
        let is_under = |source: &String| {
            chart.strip_prefix(source).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let allowed = self.allowed_charts.iter().any(is_under)
            && !chart.contains("..")
            && !chart.contains('%');
        if !self.allowed_charts.is_empty() && !allowed {
            let message = format!(
                "spec.cilium.helm.chart: the operator allows only {}",
                self.allowed_charts.join(", ")
            );
            return Err(Outcome::blocked("ChartNotAllowed", message).into());
        }
        Ok(super::chart::local_file(chart, version)
            .map_or(chart.into(), |file| file.to_string_lossy().into()))
    }
}

#[async_trait]
impl Helm for HelmProgram {
    async fn latest(&self, Release { name, namespace }: &Release) -> Result<Option<Revision>> {
        let metadata: Value =
            match self.run(&["get", "metadata", name, "-n", namespace, "-o", "json"], "").await? {
                Err(complaint) if complaint.contains("release: not found") => return Ok(None),
                output => serde_json::from_str(&output.map_err(Error::msg)?)?,
            };
        let number = serde_json::from_value::<u32>(metadata["revision"].clone())?;
        let arguments = [
            "get",
            "values",
            name,
            "-n",
            namespace,
            "-o",
            "json",
            "--revision",
            &number.to_string(),
        ];
        let values = serde_json::from_str(&self.run(&arguments, "").await?.map_err(Error::msg)?)?;
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        Ok(Some(Revision::new(number, text("status"), text("version"), values)))
    }

    async fn default_values(&self, chart: &str, version: &str) -> Result<Option<String>> {
        Ok(self
            .run(&["show", "values", "--version", version, "--", &self.locate(chart, version)?], "")
            .await?
            .ok())
    }

    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()> {
        let (chart, Upgrade { release, version, values, .. }) =
            (&self.locate(&upgrade.chart, &upgrade.version)?, upgrade);
        // Helm ignores --version for a file, and would install whatever it holds.
        let shown = self
            .run(&["show", "chart", "--version", version, "--", chart], "")
            .await?
            .map_err(Error::msg)?;
        if !shown.lines().any(|line| line.strip_prefix("version: ") == Some(version)) {
            let message = format!(
                "spec.cilium.helm.chart: {chart} is not version {version}; point at one that is"
            );
            return Err(Outcome::blocked("WrongChart", message).into());
        }
        let options = [
            "upgrade",
            "--install",
            "--reset-values",
            "--server-side=true",
            "--force-conflicts",
            "--values",
            "-",
        ];
        let arguments = [
            "--create-namespace",
            "--version",
            version,
            "-n",
            &release.namespace,
            "--",
            &release.name,
            chart,
        ];
        self.run(&[&options[..], &arguments].concat(), &values.to_string())
            .await?
            .map(drop)
            .map_err(|complaint| Error::msg(without_secrets(&complaint, values)))
    }
}

//! Helm, as far as the reconciler needs it. There is no way to uninstall or roll back.

use reconvoy::{Result, async_trait};
use serde_json::Value;

use crate::spec::cilium::{CiliumSettings, Release};

/// The latest revision of a release.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Revision {
    /// Its number.
    pub number: u32,
    /// Helm's word for it: `deployed`, `failed`, `pending-upgrade` and so on.
    pub status: String,
    /// The chart's version.
    pub version: String,
    /// The values that were passed in.
    pub values: Value,
    /// Whether [`Helm::upgrade`] made it; `None` if nothing in the release's history tells.
    pub is_ours: Option<bool>,
    /// The chart's name, unless it is Cilium's own: a fork, or a chart around Cilium's.
    pub other_chart: Option<String>,
}

impl Revision {
    /// For implementations of [`Helm`]: a revision of Cilium's chart, by an unknown author.
    pub fn new(number: u32, status: &str, version: &str, values: Value) -> Self {
        let (status, version) = (status.into(), version.into());
        Self { number, status, version, values, is_ours: None, other_chart: None }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.status.starts_with("pending")
    }

    pub(crate) fn is_deployed(&self) -> bool {
        self.status == "deployed"
    }
}

/// The revision to make.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Upgrade {
    /// The release, which is installed if it does not exist.
    pub release: Release,
    /// Where the chart comes from.
    pub chart: String,
    /// The chart's version.
    pub version: String,
    /// All values: nothing is carried over from the last revision.
    pub values: Value,
    /// Whether objects that exist and belong to no release become this one's.
    pub takes_ownership: bool,
}

impl Upgrade {
    /// A revision of this release, from its source of charts.
    pub(crate) fn of(cilium: &CiliumSettings, version: &str, values: &Value) -> Self {
        let (release, chart) = (cilium.release.clone(), cilium.chart.clone());
        let (version, values) = (version.into(), values.clone());
        Self { release, chart, version, values, takes_ownership: false }
    }
}

/// The Helm program, or a model of it.
#[async_trait]
pub trait Helm: Send + Sync + 'static {
    /// The latest revision, read from the cluster now; `None` if there is no such release.
    async fn latest(&self, release: &Release) -> Result<Option<Revision>>;

    /// The objects that a revision applied, after any post-renderer.
    async fn applied(&self, release: &Release, number: u32) -> Result<Vec<Value>>;

    /// The objects that an upgrade would apply. It changes nothing, and fails if the chart refuses
    /// a value.
    async fn render(&self, upgrade: &Upgrade) -> Result<Vec<Value>>;

    /// The text of a chart's `values.yaml`, by which misspelt values are noticed.
    async fn default_values(&self, _chart: &str, _version: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Makes a new revision, without waiting for pods. Dropping the future must end the run.
    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()>;
}

//! Helm, as far as the reconciler needs it. There is no way to uninstall or roll back.

use reconvoy::{Result, async_trait};
use serde_json::Value;

/// Names a Helm release.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Release {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
}

impl Release {
    /// The release of this name in this namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into() }
    }
}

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
}

impl Revision {
    /// For implementations of [`Helm`].
    pub fn new(number: u32, status: &str, version: &str, values: Value) -> Self {
        Self { number, status: status.into(), version: version.into(), values }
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
}

/// The Helm program, or a model of it.
#[async_trait]
pub trait Helm: Send + Sync + 'static {
    /// The latest revision, read from the cluster now; `None` if there is no such release.
    async fn latest(&self, release: &Release) -> Result<Option<Revision>>;

    /// The text of a chart's `values.yaml`, by which misspelt values are noticed.
    async fn default_values(&self, _chart: &str, _version: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Makes a new revision, without waiting for pods. Dropping the future must end the run.
    async fn upgrade(&self, upgrade: &Upgrade) -> Result<()>;
}

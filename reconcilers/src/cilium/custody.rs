//! What we remember of Cilium's release, beyond what the cluster shows.

use reconvoy::{Context, Result, Stored};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::CiliumSettings;

pub(crate) const RECORD: &str = "custody";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Custody {
    /// Our values have been in effect, so a revision by anyone else is interference.
    pub(crate) is_ours: bool,
    /// A revision of ours was abandoned and removed, and some of its objects may be left.
    pub(crate) is_interrupted: bool,
}

impl Custody {
    pub(super) async fn remember(&self, record: &Stored<Self>) -> Result<()> {
        record.remember(Some(self).filter(|it| **it != Self::default())).await
    }

    /// Also names the release in the status, by which the admission policy knows what to guard.
    pub(super) async fn store(
        &self,
        cilium: Option<&CiliumSettings>,
        record: &Stored<Self>,
        context: &Context,
    ) -> Result<()> {
        let release =
            cilium.map(|it| json!({"namespace": it.release.namespace, "name": it.release.name}));
        context.report("ciliumRelease", release)?;
        self.remember(record).await
    }
}

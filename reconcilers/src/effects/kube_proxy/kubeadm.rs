//! Telling kubeadm to leave kube-proxy alone, since `kubeadm upgrade` would put it back everywhere.

use std::sync::Arc;

use reconvoy::{Context, Edits, Error, Output, Result};
use serde_json::json;

use crate::{
    observe::{Kinds, KubeadmConfig, Sources, kube_proxy::kubeadm_change},
    spec::Plan,
};

inputs! {
    pub(super) struct Kubeadm(kinds: &Kinds, plan: &Output<Plan>) {
        sources: Sources = Sources::declare(kinds),
        plan: Arc<Plan> = plan,
        edits: Edits<KubeadmConfig> = Edits::declare(&KubeadmConfig::source()),
    }
}

impl Kubeadm {
    pub(super) async fn reconcile<P>(self, _: P, context: Context) -> Result<()> {
        let change = kubeadm_change(&self.sources, &self.plan).await?;
        let Some((stored, disabled)) = change else { return Ok(()) };
        let mut parsed = stored.parsed.clone();
        json_patch::merge(&mut parsed, &json!({"proxy": {"disabled": disabled.then_some(true)}}));
        let text = serde_saphyr::to_string(&parsed).map_err(Error::other)?;
        let edit = self.edits.edit(&stored, |it| (it.text, it.disabled_by_us) = (text, disabled));
        context.commit(edit).await
    }
}

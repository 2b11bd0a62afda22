//! Every decision of a rollout, as pure functions of plain data.
//!
//! Nothing here knows a Kubernetes type, reads a clock or does I/O, so the crate `model-check` can
//! run this very code through every order of events. `docs/glossary.md` explains the words.

mod cluster;
mod course;
mod digest;
mod node_facts;
mod node_start;
mod node_state;
mod node_step;
mod orders;
mod publication;
mod routing;
mod stage;
#[cfg(test)]
mod tests;
mod workload;

pub use self::routing::Router;
pub(crate) use self::{
    cluster::{CiliumFacts, ClusterFacts, KubeProxyFacts, Verdict},
    course::{Course, Earlier, Reconfiguration},
    digest::digest,
    node_facts::{KubeProxy, NodeFacts, SETTLE, Seen, Stray},
    node_state::{Evidence, Failure, NodeState, Standing, Step},
    orders::{CleanUp, Cni, Orders, Proof, Wishes},
    publication::{Edition, KubeletSettings, Payload, k8sd_turns_kube_proxy_off},
    routing::{Admission, Placement, Profile},
    stage::Stage,
    workload::{Fight, Health, History, Misses, Pacing, WorkloadFacts},
};

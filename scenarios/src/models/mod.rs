//! Models of what the reconcilers manage. They follow the real systems, not our wishes.

pub(crate) mod chart;
pub(crate) mod datapath;
pub(crate) mod helm;

pub(crate) const KUBEADM: &str = include_str!("kubeadm.yaml");
pub(crate) const CILIUM_CRD: &str = include_str!("cilium-crd.yaml");
pub(crate) const SYSTEM: &str = "kube-system";

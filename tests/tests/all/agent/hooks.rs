//! Bootstrap, join, start, refresh and remove.

use reconvoy_reconcilers::agent::{Action, Agent, File, Host, Role, Service};
use rstest::rstest;
use serde_json::json;

use super::{KUBELET, Lab, Memory, vectors};

#[rstest]
#[tokio::test(start_paused = true)]
async fn no_hook_starts_a_disabled_kube_proxy(
    #[values(Role::ControlPlane, Role::Worker)] role: Role,
) {
    let lab = Lab::new(json!({"kubeProxy": {"enabled": false, "runsAs": "HostService"}, "cilium": {"external": true}})).await;
    let (joined, bootstrapped) = (lab.join(role).await, Memory::default());
    Agent::new(bootstrapped.clone()).bootstrap(role, false).await.unwrap();
    for (host, agent) in [joined, (bootstrapped.clone(), Agent::new(bootstrapped))] {
        // A reboot, with no API server in sight.
        host.get().services.clear();
        agent.start().await.unwrap();
        agent.certificates_refreshed().await.unwrap();
        assert_eq!(
            (host.runs(Service::ApiServer).is_some(), host.count("Restart kubelet")),
            (role == Role::ControlPlane, 1)
        );
        assert!(!host.get().log.concat().contains("kube-proxy"));

        agent.remove(false).await.unwrap();
        assert!(host.get().files.is_empty() && host.runs(Service::Kubelet).is_some());
        agent.remove(true).await.unwrap();
        assert!(
            agent.start().await.is_err()
                && host.get().services.values().all(|it| it.process.is_none())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_cannot_trust_or_keep_its_state_starts_nothing() {
    let (host, mut config) =
        (Memory::default(), Lab::new(json!({"kubelet": {}})).await.config().await);
    let (agent, keys) = (Agent::new(host.clone()), config["public-keys.pem"].clone());
    host.get().is_full = true;
    assert!(
        agent.bootstrap(Role::ControlPlane, true).await.is_err()
            && agent.join(Role::Worker, &config, &keys).await.is_err()
    );
    host.get().is_full = false;
    config.remove("signatures");
    assert!(agent.join(Role::Worker, &config, &keys).await.is_err());
    host.get().files.extend([(KUBELET, String::new()), (File::State, "{\"version\": 2}".into())]);
    assert!(agent.start().await.is_err() && host.get().log.is_empty());
}

#[rstest]
#[tokio::test]
async fn a_missing_state_is_rebuilt_from_what_runs(#[values(true, false)] runs: bool) {
    let host = Memory::default();
    host.write(KUBELET, "").await.unwrap();
    host.control(Service::KubeProxy, if runs { Action::Start } else { Action::Stop })
        .await
        .unwrap();
    for _ in 0..2 {
        Agent::new(host.clone()).start().await.unwrap();
        assert_eq!(host.runs(Service::KubeProxy).is_some(), runs);
        host.get().services.clear();
    }
}

#[tokio::test(start_paused = true)]
async fn only_signed_fields_of_k8sd_count_and_none_once_ours_is_accepted() {
    for (case, runs) in [("struct-unsigned-extra-key", true), ("map-typical-proxy-off", false)] {
        let host = Memory::default();
        Agent::new(host.clone())
            .join(Role::Worker, &vectors::data(case), &vectors::key())
            .await
            .unwrap();
        assert_eq!(host.runs(Service::KubeProxy).is_some(), runs);
        assert_eq!(
            host.runs(Service::Kubelet).unwrap(),
            "--cluster-dns=10.152.183.10 --cluster-domain=cluster.local"
        );
    }
    let (_, agent) = Lab::new(json!({"kubelet": {}})).await.join(Role::Worker).await;
    let k8sd =
        async || agent.join(Role::Worker, &vectors::data("struct-typical"), &vectors::key()).await;
    assert!(k8sd().await.unwrap_err().to_string().contains("cannot show a replay"));
    agent.reset().await.unwrap();
    k8sd().await.unwrap();
}

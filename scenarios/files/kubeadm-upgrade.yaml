version: 1
name: kubeadm-upgrade
description: kubeadm puts kube-proxy back in the middle of the handover, and again after it
seeds: 1000
cluster:
  nodes: 3
  with: [kubeadm-1.33, cilium-1.17, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        apiServer: {host: 192.0.2.10}
        kubeProxy: {enabled: false}
        cilium: {version: 1.17.12, values: {operator: {replicas: 1}}}
        rollout: {soak: 5s}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [early-step]}
steps:
  - {when: {apiVersion: v1, kind: Node, metadata: {labels: {reconvoy.dev/cilium-profile: full}}}, do: careless-kubeadm-upgrade}
  - {when: rest, do: careless-kubeadm-upgrade}
tolerate:
  - {invariant: ports, by: kubeadm}
  - {invariant: clean-up, by: kubeadm}
# It counts the times that kubeadm found something to undo, and each has its own profiles.
ignoreFields: [state.Replaced.round, state.Replaced.verified]
# Few runs need these, hence the many seeds.
waive:
  # Which agents kube-proxy keeps from starting, and which nodes are cleaned again, depends on when it comes.
  - {oracle: no-extra-deletions, for: pods/kube-system/cilium-*}
  - {oracle: no-extra-deletions, for: pods/kube-system/kube-proxy-cleanup-}

version: 1
name: host-service
description: Node agents give kube-proxy's work to Cilium, and kubelets get a DNS address
cluster:
  nodes: 3
  with: [k8sd-nodes, cilium-1.18, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        apiServer: {host: 127.0.0.1}
        kubeProxy: {enabled: false, runsAs: HostService}
        cilium: {version: 1.18.4, values: {operator: {replicas: 1}}}
        kubelet: {clusterDNS: 10.96.0.53, k8sd: {signingKeySecretRef: {name: k8sd-key}}}
        rollout: {soak: 30s}
processes:
  - {name: node, runs: earlier-daemon, onEachNode: true}
steps:
  - {at: 0s, do: install-agents}
# A node may join with k8sd, which does these as in the scenario mixed-version.
tolerate:
  - {invariant: ports, by: k8sd}
  - {invariant: readable-config, by: k8sd 1.35}
  - {invariant: clean-up, by: k8sd 1.36}

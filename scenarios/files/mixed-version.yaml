version: 1
name: mixed-version
description: k8sd 1.35, 1.36 and Reconvoy agents replace each other while kube-proxy is handed over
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
        kubelet: {clusterDNS: 10.96.0.10, k8sd: {signingKeySecretRef: {name: k8sd-key}}}
        rollout: {soak: 10s}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
  - {name: node, runs: node-daemon, onEachNode: true}
steps:
  - {at: 10s, do: replace-daemons}
  - when: {apiVersion: v1, kind: Node, metadata: {labels: {reconvoy.dev/cilium-profile: full}}}
    name: kubelets get another DNS address
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubelet: {clusterDNS: 10.96.0.53}}
tolerate:
  # It starts kube-proxy at its own start and after a certificate refresh, whatever Cilium does.
  - {invariant: ports, by: k8sd}
  # 1.35 cannot read what a 1.36 control plane publishes, nor anything that turns kube-proxy off.
  - {invariant: readable-config, by: k8sd 1.35}
  # A node that is rolled back to it loses new kubelet settings, and gets them again, out of turn.
  - {invariant: budget, by: k8sd 1.35}
  # 1.36 removes the rules of kube-proxy as soon as it is told, even on a node that has only just joined.
  - {invariant: clean-up, by: k8sd 1.36}

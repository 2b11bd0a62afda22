version: 1
name: naive-upgrade
description: The same change by a controller that flips the Helm value and removes kube-proxy; it fails
cluster:
  nodes: 5
  with: [kubeadm, cilium-1.18, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        kubeProxy: {enabled: true}
        cilium: {version: 1.18.4}
processes:
  - {name: naive, runs: naive}
steps:
  - at: 1m
    name: the ClusterNetwork asks for Cilium 1.19 and no kube-proxy
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        apiServer: {host: 192.0.2.10, port: 6443}
        kubeProxy: {enabled: false}
        cilium: {version: 1.19.4}

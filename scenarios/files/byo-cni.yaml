version: 1
name: byo-cni
description: kube-proxy leaves node by node, and someone else's CNI is never touched
cluster:
  nodes: 3
  with: [kubeadm, other-cni, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        cilium: {external: true}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: kube-proxy is turned off
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {enabled: false}}

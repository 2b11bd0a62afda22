version: 1
name: fresh-install
description: A cluster with neither a CNI nor kube-proxy gets Cilium, and later a larger pool
cluster:
  nodes: 3
  with: [no-cni, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        apiServer: {host: 192.0.2.10}
        cilium: {version: 1.19.4, values: {gatewayAPI: {enabled: true}, operator: {replicas: 1}}}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: the pool grows
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {podCIDRs: [10.244.0.0/16, 10.245.0.0/16]}

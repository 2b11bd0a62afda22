version: 1
name: handover-back
description: From Cilium alone back to a kube-proxy that has to be rebuilt
cluster:
  nodes: 3
  with: [cilium-1.18-alone, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        apiServer: {host: 192.0.2.10}
        cilium: {version: 1.18.4, values: {gatewayAPI: {enabled: true}, operator: {replicas: 1}}}
        rollout: {soak: 10s}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: kube-proxy is wanted, and the gateway given up
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {enabled: true, mode: NFTABLES}, cilium: {values: {gatewayAPI: {enabled: false}}}}

version: 1
name: canary
description: A canary gets a new Cilium and loses kube-proxy in one change, is taken back, and another follows
cluster:
  nodes: 3
  with: [kubeadm, cilium-1.18, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        apiServer: {host: 192.0.2.10}
        kubeProxy: {enabled: false}
        cilium: {version: 1.19.4}
        rollout: {soak: 5s, nodeSelector: {matchLabels: {kubernetes.io/hostname: node-2}}}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
steps:
  - when: rest
    name: another canary takes its place
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {nodeSelector: {matchLabels: {kubernetes.io/hostname: node-3}}}}
  - when: rest
    name: every node may follow
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {nodeSelector: null}}

version: 1
name: mode-change-drained
description: kube-proxy goes to IPVS with nothing to stand in, so each node is emptied first
cluster:
  nodes: 3
  with: [kubeadm, cilium-1.18, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        kubeProxy: {enabled: true}
        cilium: {version: 1.18.4, values: {operator: {replicas: 1}}}
        rollout: {drain: true, soak: 5s}
    - {apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {node-role.kubernetes.io/control-plane: ""}}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
steps:
  - when: rest
    name: IPVS is wanted
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {mode: IPVS}}

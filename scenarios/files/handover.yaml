version: 1
name: handover
description: From kube-proxy to Cilium 1.17 with a canary, a pause, a drain, and a feature that has to wait
cluster:
  nodes: 3
  with: [kubeadm, cilium-1.17, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        apiServer: {host: 192.0.2.10}
        kubeProxy: {enabled: false}
        cilium: {version: 1.17.12, values: {l2announcements: {enabled: true}}}
        rollout: {drain: true, soak: 10s, nodeSelector: {matchLabels: {kubernetes.io/hostname: node-2}}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
    - apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: the other nodes may follow
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {nodeSelector: null}}
  - when: {apiVersion: v1, kind: Node, metadata: {labels: {reconvoy.dev/cilium-profile: overlap}}}
    name: the rollout is paused
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {paused: true}}
  - when: rest
    name: it goes on
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {paused: false}}

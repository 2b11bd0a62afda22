version: 1
name: handover-reversed-midway
description: The goal turns round in the middle of the handover, and then again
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
        cilium: {version: 1.17.12, values: {operator: {replicas: 1}}}
        rollout: {soak: 5s}
    - {apiVersion: v1, kind: Node, metadata: {name: node-1}, spec: {unschedulable: true}}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [early-step]}
steps:
  - when: {apiVersion: v1, kind: Node, metadata: {labels: {reconvoy.dev/cilium-profile: full}}}
    name: kube-proxy is wanted back
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {enabled: true}}
  - when: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, status: {stage: NodesBack}}
    name: it is not, after all
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {enabled: false}}
  - when: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, status: {stage: DefaultFull}}
    name: it is
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {enabled: true}}
# How far the handover got decides which traces it leaves on pod templates, and how many profiles
# were made and removed.
ignoreFields: [spec.updateStrategy.type, nodeSelectorTerms, reconvoy.dev/was-rolling, template.metadata.annotations.reconvoy.dev/values]
waive:
  - {oracle: no-extra-deletions, for: ciliumnodeconfigs.cilium.io/kube-system/reconvoy-}
  - {oracle: same-end-state, for: pods/kube-system/cilium-operator-}

version: 1
name: helm-killed
description: A release with two abandoned revisions is taken to Cilium 1.19, while Helm keeps being killed
cluster:
  nodes: 3
  with: [kubeadm, cilium-1.18, cluster-network]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        cilium: {version: 1.18.4, values: {operator: {replicas: 1}}}
        rollout: {soak: 5s}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - {when: rest, do: abandon-revisions}
  - {when: rest, do: kill-helm}
  - when: now
    name: Cilium 1.19 is wanted
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {cilium: {version: 1.19.4}}

version: 1
name: mode-change
description: kube-proxy goes from iptables to IPVS while Cilium stands in, and then gets a new scheduler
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
        kubeProxy: {enabled: true}
        cilium: {version: 1.18.4, values: {operator: {replicas: 1}}}
        rollout: {soak: 5s}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: IPVS is wanted
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {mode: IPVS, ipvsConfig: {scheduler: RoundRobin, TCPTimeoutSeconds: 900}}}
  - when: rest
    name: only the scheduler changes
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {kubeProxy: {ipvsConfig: {scheduler: LeastConnection}}}

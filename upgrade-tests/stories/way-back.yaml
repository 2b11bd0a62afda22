version: 1
name: way-back
description: kube-proxy comes back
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
        kubeProxy: {enabled: true}
        cilium: {version: 1.18.4, values: {gatewayAPI: {enabled: false}, operator: {replicas: 1}}}
        rollout: {soak: 30s}
processes: []

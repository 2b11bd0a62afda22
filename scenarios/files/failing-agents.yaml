version: 1
name: failing-agents
description: One agent is slow, one never routes, and one crashes on its second restart; each is mended in time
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
        cilium: {version: 1.18.4}
        rollout: {soak: 5s}
    - {apiVersion: v1, kind: Node, metadata: {name: node-1, labels: {sim.reconvoy.dev/breaks: speed}}}
    - {apiVersion: v1, kind: Node, metadata: {name: node-2, labels: {sim.reconvoy.dev/breaks: datapath}}}
    - {apiVersion: v1, kind: Node, metadata: {name: node-3, labels: {sim.reconvoy.dev/breaks: listeners}}}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
# After any edit of the spec, a node that has gone back tries again.
steps:
  - when: rest
    name: node-2 is mended
    patch: {apiVersion: v1, kind: Node, metadata: {name: node-2, labels: {sim.reconvoy.dev/breaks: null}}}
  - when: now
    name: the rollout is taken up again
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {soak: 6s}}
  - when: rest
    name: node-3 is mended
    patch: {apiVersion: v1, kind: Node, metadata: {name: node-3, labels: {sim.reconvoy.dev/breaks: null}}}
  - when: now
    name: it is taken up again
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {rollout: {soak: 7s}}
# The steps name their nodes.
faults: {except: [node-removal]}

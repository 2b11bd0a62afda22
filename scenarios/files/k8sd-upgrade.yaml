version: 1
name: k8sd-upgrade
description: k8sd alone goes from 1.35 to 1.36, and turns kube-proxy off; it fails
cluster:
  nodes: 3
  with: [k8sd-nodes, k8sd-network]
processes:
  - {name: node, runs: node-daemon, onEachNode: true}
steps:
  - {at: 1m, do: refresh-to-1.36}
  - {at: 3m, do: k8sd-disables-kube-proxy}

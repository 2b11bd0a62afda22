version: 1
scenario: upgrade
nodes: 5
showed: "\"no-extra-deletions\" broken on pods/kube-system/cilium-* at 22m30.712s: deleted 16 time(s), but 15 without faults"
seed: 10000900920
faults:
- fault: server-error
  after:
    event: the ClusterNetwork asks for a new proxy, Cilium 1.19 and no kube-proxy
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  dice: 798416
- fault: unequal-clocks
  at:
    event: the operator is replaced, with old and new running together
  delay: 1s 600ms
  dice: 630000
- fault: crash-before-write
  after:
    event: "handover: Proxy -> Preparing"
  at:
    event: "operator: PATCH kube-system/configmaps/kubeadm-config as reconvoy.dev/kube-proxy"
  dice: 827682
- fault: crash-after-write
  after:
    event: "node: Overlap -> TakingPorts"
    time: 2
  at:
    event: "operator: PATCH nodes/node-1 as reconvoy.dev/handover"
  dice: 634492
- fault: delayed-watch
  at:
    event: "node: StartingKpr -> Overlap"
    time: 2
  lasts: 2m 35s 500ms
  target: pods
  bystander: true
  dice: 784260
- fault: server-error
  after:
    event: "handover: Unknown -> Proxy"
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/cilium"
  dice: 490250

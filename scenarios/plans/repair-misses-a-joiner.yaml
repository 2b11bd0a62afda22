version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"coverage\" broken on node-new at 7m17.041s: kube-proxy was stopped, and Cilium does not route Services there"
seed: 20007000031
faults:
- fault: early-step
  after:
    event: "handover: Unknown -> Proxy"
  at:
    event: "operator: PATCH clusternetworks/cluster/status as reconvoy.dev/status"
  delay: 2s 600ms
  dice: 386468
- fault: missed-states
  after:
    event: "handover: Unknown -> Proxy"
  at:
    event: "operator: PATCH clusternetworks/cluster/status as reconvoy.dev/status"
  lasts: 1m 24s 200ms
  target: pods
  dice: 407285
- fault: node-removal
  after:
    event: "node: AtRest -> Restarting"
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/cilium"
  delay: 2s 400ms
  bystander: true
  dice: 896741
- fault: node-join
  at:
    event: kubeadm upgrade, which ignores proxy.disabled
    time: 2
  delay: 2s 300ms
  dice: 139874
- fault: missed-states
  at:
    event: kubeadm upgrade, which ignores proxy.disabled
    time: 2
  lasts: 1m 24s 600ms
  target: nodes
  dice: 457798

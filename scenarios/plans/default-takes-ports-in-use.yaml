version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"ports\" broken on a new node at 8m27.447s: an agent that starts now wants the health ports, and kube-proxy has them"
seed: 210000000030
faults:
- fault: crash-before-write
  after:
    event: "handover: Parking -> DefaultFull"
  at:
    event: "operator: helm upgrade"
  dice: 290282
- fault: early-step
  after:
    event: "handover: DefaultOverlap -> Parking"
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  dice: 576750

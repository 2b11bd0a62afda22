version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"budget\" broken on node-2 at 9m12.615s: node-1, node-2 are in transit together, and the limit is 1"
seed: 230010000510
faults:
- fault: delayed-watch
  after:
    event: "node: AtRest -> Restarting"
    time: 2
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/cilium"
  lasts: 1m 28s 900ms
  target: nodes
  dice: 266647
- fault: early-step
  after:
    event: "node: Restarting -> Soaking"
    time: 2
  at:
    event: "operator: PATCH nodes/node-2 as reconvoy.dev/handover"
  delay: 1s 300ms
  dice: 880598
- fault: node-removal
  after:
    event: "node: Soaking -> Kpr"
    time: 2
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
  delay: 2s 700ms
  dice: 403164
- fault: node-reboot
  after:
    event: "node: Draining -> StartingKpr"
    time: 3
  at:
    event: "operator: DELETE kube-system/pods/cilium-*@node-1"
  delay: 1s
  lasts: 39s 800ms
  target: node-2
  dice: 73289
- fault: node-reboot
  after:
    event: "node: Soaking -> Kpr"
    time: 2
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  delay: 1s 700ms
  lasts: 1m 7s
  target: node-2
  dice: 61916
- fault: early-step
  after:
    event: "handover: Tidying -> Replaced"
  at:
    event: "operator: PATCH clusternetworks/cluster/status as reconvoy.dev/status"
  delay: 500ms
  dice: 925413

version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"coverage\" broken on node-3 at 2m14.520s: it is put back into service, and nothing routes there"
seed: 120000000153
episode:
  after:
    event: "handover: Preparing -> Nodes"
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/handover"
faults:
- fault: partition
  after:
    event: "node: Soaking -> AtRest"
    time: 3
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
  lasts: 58s
  dice: 740139
- fault: early-step
  after:
    event: "node: Soaking -> AtRest"
    time: 3
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
  delay: 19s 600ms
  dice: 881509

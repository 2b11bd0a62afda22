version: 1
scenario: handover-reversed-midway
nodes: 3
showed: "\"coverage\" broken on node-3 at 1m26.002s: kube-proxy was stopped, and Cilium does not route Services there"
seed: 60
faults:
- fault: early-step
  after:
    event: "node: Draining -> StartingKpr"
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
    time: 2
  delay: 1s 500ms
  dice: 96638

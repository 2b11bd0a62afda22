version: 1
scenario: mode-change-drained
nodes: 3
showed: "\"converges\" broken at 35m56.466s: \"every node has reached the goal\" is still not so, long after the last fault: node-1 runs kube-proxy in another mode"
seed: 80003000091
faults:
- fault: node-reboot
  after:
    event: "node: StartingKpr -> Overlap"
  at:
    event: "operator: PATCH nodes/node-2 as reconvoy.dev/handover"
  delay: 700ms
  lasts: 15s 100ms
  target: node-2
  dice: 489263
- fault: delayed-watch
  after:
    event: "node: StartingKpr -> Overlap"
  at:
    event: "operator: PATCH nodes/node-2 as reconvoy.dev/handover"
  lasts: 1m 29s 900ms
  target: nodes
  dice: 460016

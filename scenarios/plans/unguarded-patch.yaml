version: 1
scenario: handover
nodes: 3
showed: "\"no-extra-deletions\" broken on pods/kube-system/cilium-* at 17m32.989s: deleted 13 time(s), but 12 without faults"
seed: 190000000012
faults:
- fault: pause
  after:
    event: "node: AtRest -> Draining"
    time: 2
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
  lasts: 44s
  dice: 167327

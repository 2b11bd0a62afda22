version: 1
scenario: mode-change-drained
nodes: 3
showed: "\"no-extra-deletions\" broken on pods/kube-system/kube-proxy-cleanup-5098e0997e7cc12f at 10m53.617s: deleted 2 time(s), but 1 without faults"
seed: 120000000078
faults:
- fault: crash-after-write
  after:
    event: "node: Sweeping -> Readmitting"
    time: 2
  at:
    event: "operator: DELETE kube-system/pods/kube-proxy-cleanup-*"
  dice: 975185
- fault: missed-states
  after:
    event: "node: Draining -> StartingKpr"
    time: 2
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
  lasts: 1m 34s 400ms
  target: pods
  bystander: true
  dice: 624312

version: 1
scenario: mixed-version
nodes: 3
showed: "\"no-extra-deletions\" broken on pods/kube-system/cilium-* at 13m53.529s: deleted 12 time(s), but 11 without faults"
seed: 10000000182
faults:
- fault: latency
  at:
    event: kubelets get another DNS address
  lasts: 1m 25s 400ms
  bystander: true
  dice: 820226
- fault: crash-after-write
  after:
    event: "node: Overlap -> TakingPorts"
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/handover"
  dice: 31635
- fault: crash-after-write
  after:
    event: "node: StartingKpr -> Overlap"
    time: 3
  at:
    event: "node-2: kube-proxy --cleanup"
  dice: 978511
- fault: node-reboot
  after:
    event: "node: StartingKpr -> Overlap"
    time: 3
  at:
    event: "node-2: kube-proxy --cleanup"
  delay: 3s 600ms
  lasts: 13s 200ms
  target: node-2
  dice: 434482

version: 1
scenario: mode-change
nodes: 3
showed: "\"no-extra-deletions\" broken on pods/kube-system/cilium-* at 18m36.018s: deleted 11 time(s), but 9 without faults"
seed: 40002000111
faults:
- fault: late-write
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  lasts: 6s 200ms
  dice: 155628
- fault: stale-restart
  at:
    event: IPVS is wanted
  lasts: 17s 600ms
  dice: 548178
- fault: partition
  after:
    event: "node: StoppingKpr -> Soaking"
    time: 2
  at:
    event: "operator: DELETE kube-system/services/reconvoy-probe-*"
  delay: 3s 200ms
  lasts: 43s 800ms
  dice: 450100
- fault: delayed-watch
  after:
    event: IPVS is wanted
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
    time: 2
  lasts: 3m 11s 522ms
  bystander: true
  dice: 834158

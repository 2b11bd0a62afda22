version: 1
scenario: mixed-version
nodes: 3
showed: "\"has-rights\" broken on node-1 at 6m41.016s: events.events.k8s.io is forbidden: User \"system:node:node-1\" cannot create resource \"events\" in API group \"events.k8s.io\" in the namespace \"default\""
seed: 19000005
faults:
- fault: partition
  after:
    event: "node: TakingPorts -> Cleaning"
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/handover"
    time: 2
  lasts: 1m 8s 300ms
  dice: 233350
- fault: partition
  after:
    event: "node: StartingKpr -> Overlap"
    time: 3
  at:
    event: "node-1: kube-proxy --cleanup"
  lasts: 39s
  dice: 823825

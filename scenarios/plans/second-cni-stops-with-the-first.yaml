version: 1
scenario: byo-cni
nodes: 3
showed: "\"converges\" broken at 41m41.652s: \"every node has reached the goal\" is still not so, long after the last fault: node-new is still cordoned"
seed: 140011000632
faults:
- fault: node-join
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  delay: 33s 400ms
  dice: 300215
- fault: etcd-restore
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/finalizer"
  delay: 3s 200ms
  lasts: 31s 200ms
  dice: 988548

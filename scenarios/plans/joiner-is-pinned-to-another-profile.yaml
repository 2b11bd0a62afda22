version: 1
scenario: handover-reversed-midway
nodes: 3
showed: "\"budget\" broken on node-1 at 5m16.264s: node-1, node-new are in transit together, and the limit is 1"
seed: 200013000184
faults:
- fault: node-join
  after:
    event: it is
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  delay: 2s 300ms
  dice: 662042

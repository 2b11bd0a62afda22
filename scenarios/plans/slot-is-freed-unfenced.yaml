version: 1
scenario: handover-reversed-midway
nodes: 3
showed: "\"budget\" broken on node-3 at 2m05.433s: node-1, node-3 are in transit together, and the limit is 1"
seed: 130000000062
faults:
- fault: late-write
  after:
    event: "node: Soaking -> AtRest"
    time: 3
  at:
    event: "operator: PATCH nodes/node-3 as reconvoy.dev/handover"
  lasts: 56s 200ms
  dice: 920136

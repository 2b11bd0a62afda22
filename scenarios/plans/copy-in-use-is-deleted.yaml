version: 1
scenario: proxy-rotation
nodes: 2
showed: "\"copies\" broken on default/proxy-ca-d27e8e789b at 6m21.226s: it is deleted while logs-pc5vf uses it"
seed: 180000000005
faults:
- fault: dead-kubelet
  after:
    event: a new workload arrives
  at:
    event: "operator: PATCH clusternetworks/cluster/status as reconvoy.dev/status"
  delay: 2s 400ms
  lasts: 52s 600ms
  target: node-1
  dice: 478168

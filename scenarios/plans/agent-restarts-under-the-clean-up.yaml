version: 1
scenario: handover-reversed-midway
nodes: 3
showed: "\"clean-up\" broken on node-2 at 3m59.810s: kube-proxy's rules are removed while the node needs them"
seed: 90013000172
faults:
- fault: timeout
  after:
    event: "node: TakingPorts -> Cleaning"
    time: 3
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/kube-proxy"
  lasts: 1m 5s 600ms
  dice: 31231
- fault: early-step
  after:
    event: "node: TakingPorts -> Cleaning"
    time: 3
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/kube-proxy"
  dice: 822158
- fault: early-step
  after:
    event: "node: AtRest -> Restarting"
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  delay: 800ms
  bystander: true
  dice: 574910

version: 1
scenario: mode-change
nodes: 3
showed: "\"clean-up\" broken on node-2 at 7m46.903s: kube-proxy's rules are removed while the node needs them"
seed: 160000000020
faults:
- fault: late-write
  after:
    event: "node: Overlap -> Sweeping"
    time: 2
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/kube-proxy"
  lasts: 1m 54s 400ms
  dice: 945117
- fault: lagging-watch
  at:
    event: "node: StartingKpr -> Overlap"
    time: 2
  lasts: 2m 7s 700ms
  target: pods
  bystander: true
  dice: 671971

version: 1
scenario: handover-back
nodes: 3
showed: "\"same-end-state\" broken on serviceaccounts/kube-system/kube-proxy at 11m41.735s: it is missing, but exists without faults"
seed: 40000000029
faults:
- fault: conflict
  after:
    event: "handover: Pinning -> BackToOverlap"
  at:
    event: "operator: POST kube-system/serviceaccounts as reconvoy.dev/kube-proxy"
  dice: 924732

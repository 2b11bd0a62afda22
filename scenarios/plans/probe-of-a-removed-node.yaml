version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"no-hot-loop\" broken on operator-2 at 14m01.099s: PATCH clusternetworks/cluster/status was sent 1000 times within a minute"
seed: 90010000630
faults:
- fault: crash-before-write
  after:
    event: "handover: Tidying -> Replaced"
    time: 2
  at:
    event: "operator: DELETE kube-system/ciliumnodeconfigs/reconvoy-off"
  dice: 845986
- fault: delayed-watch
  after:
    event: "node: TakingPorts -> Cleaning"
    time: 6
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/handover"
    time: 2
  lasts: 1m 17s 908ms
  bystander: true
  dice: 70529
- fault: node-removal
  after:
    event: "handover: Tidying -> Replaced"
    time: 2
  at:
    event: "operator: DELETE kube-system/ciliumnodeconfigs/reconvoy-off"
  delay: 12s
  dice: 280734

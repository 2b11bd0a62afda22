version: 1
scenario: helm-killed
nodes: 3
showed: "\"silence\" broken at 44m02.229s: PATCH nodes/node-3 is still sent, and changes nothing"
seed: 110000000018
episode:
  after:
    event: "node: AtRest -> Restarting"
  at:
    event: "operator: POST kube-system/pods as reconvoy.dev/handover"
    time: 2
faults:
- fault: etcd-restore
  after:
    event: "node: Restarting -> Soaking"
  at:
    event: "operator: PATCH clusternetworks/cluster/status as reconvoy.dev/status"
  delay: 3s 100ms
  lasts: 28s 800ms
  bystander: true
  dice: 146824

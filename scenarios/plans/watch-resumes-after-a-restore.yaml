version: 1
scenario: proxy-rotation
nodes: 2
showed: "\"silence\" broken at 47m58.271s: PATCH clusternetworks/cluster/status is still sent, and changes nothing"
seed: 150000000075
faults:
- fault: lagging-watch
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/finalizer"
  lasts: 2m 24s 400ms
  target: configmaps
  bystander: true
  dice: 924203
- fault: etcd-restore
  after:
    event: the CA is replaced
  at:
    event: "operator: PATCH trusted/deployments/web as reconvoy.dev/proxy-env"
  lasts: 1m 3s 400ms
  bystander: true
  dice: 151698
- fault: partition
  after:
    event: the CA is replaced
  at:
    event: "operator: PATCH default/daemonsets/logs as reconvoy.dev/proxy-env"
  lasts: 1m 28s 600ms
  dice: 811806

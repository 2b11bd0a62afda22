version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"ports\" broken on node-new at 9m18.911s: an agent that starts now wants the health ports, and kube-proxy has them"
seed: 210004000008
episode:
  after:
    event: "node: Cleaning -> Soaking"
    time: 3
  at:
    event: "operator: DELETE kube-system/pods/kube-proxy-cleanup-*"
faults:
- fault: node-join
  after:
    event: "handover: DefaultOverlap -> Parking"
  at:
    event: "operator: PATCH kube-system/daemonsets/kube-proxy as reconvoy.dev/kube-proxy"
  delay: 1s 700ms
  dice: 329449
- fault: pause
  after:
    event: "handover: Parking -> DefaultFull"
  at:
    event: "operator: helm upgrade"
  lasts: 1m 53s
  dice: 565260
- fault: early-step
  after:
    event: "handover: Parking -> DefaultFull"
  at:
    event: "operator: helm upgrade"
  delay: 3s 500ms
  bystander: true
  dice: 940414

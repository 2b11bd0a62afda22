version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"ports\" broken on node-1 at 11m32.211s: an agent that starts now wants the health ports, and kube-proxy has them"
seed: 200000000040
faults:
- fault: lagging-watch
  after:
    event: "handover: Nodes -> DefaultOverlap"
  at:
    event: "operator: helm upgrade"
  lasts: 1m 800ms
  target: pods
  bystander: true
  dice: 457899

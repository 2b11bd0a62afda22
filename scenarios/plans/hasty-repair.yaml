version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"coverage\" broken on node-2 at 1m51.070s: kube-proxy was stopped, and Cilium does not route Services there"
seed: 230000000024
faults:
- fault: partition
  at:
    event: kubeadm upgrade, which ignores proxy.disabled
  lasts: 1m 22s
  dice: 39875
- fault: node-reboot
  at:
    event: kubeadm upgrade, which ignores proxy.disabled
  delay: 800ms
  lasts: 3s 900ms
  target: node-2
  dice: 709973
- fault: node-removal
  after:
    event: "node: AtRest -> Restarting"
  at:
    event: "operator: DELETE kube-system/pods/cilium-envoy-*@node-1"
  delay: 1s 900ms
  bystander: true
  dice: 120842

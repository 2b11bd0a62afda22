version: 1
scenario: kubeadm-upgrade
nodes: 3
showed: "\"converges\" broken at 38m25.621s: \"every node has reached the goal\" is still not so, long after the last fault: node-1 is not served by the replacement alone, with its health ports and without stale rules"
seed: 60002000333
faults:
- fault: delayed-watch
  at:
    event: kubeadm upgrade, which ignores proxy.disabled
  lasts: 1m 37s 800ms
  target: daemonsets.apps
  dice: 597093

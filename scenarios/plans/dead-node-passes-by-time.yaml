version: 1
scenario: handover-reversed-midway
nodes: 3
showed: "\"evidence\" broken on node-1 at 7m27.971s: the replacement is turned off, and kube-proxy has not started there"
seed: 80000000016
faults:
- fault: dropped-watch
  at:
    event: it is not, after all
  target: daemonsets.apps
  dice: 860762
- fault: pause
  after:
    event: "handover: Unparking -> BackToOff"
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  lasts: 58s 600ms
  dice: 586463
- fault: node-reboot
  after:
    event: "handover: Unparking -> BackToOff"
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  delay: 34s 700ms
  lasts: 39s 100ms
  target: node-1
  dice: 710227
- fault: dead-kubelet
  at:
    event: it is not, after all
  delay: 700ms
  lasts: 1m 14s 100ms
  target: node-1
  dice: 366204
- fault: crash
  at:
    event: it is
  delay: 2s 500ms
  dice: 836742
- fault: node-reboot
  at:
    event: it is
  delay: 29s 100ms
  lasts: 44s 500ms
  target: node-1
  dice: 365855
- fault: pause
  after:
    event: "node: AtRest -> Restarting"
    time: 3
  at:
    event: "operator: DELETE kube-system/pods/cilium-envoy-*@node-3"
  lasts: 1m 24s 600ms
  dice: 555734
- fault: early-step
  after:
    event: "node: AtRest -> Restarting"
    time: 3
  at:
    event: "operator: DELETE kube-system/pods/cilium-envoy-*@node-3"
  dice: 423094

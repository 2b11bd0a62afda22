version: 1
scenario: proxy-rotation
nodes: 2
showed: "\"workload-budget\" broken on Deployment trusted/late at 6m40.343s: DaemonSet default/logs, Deployment trusted/late are rolling together, and the limit is 1"
seed: 140002000271
faults:
- fault: delayed-watch
  at:
    event: the CA is replaced
  lasts: 23s 500ms
  target: clusternetworks.reconvoy.dev
  dice: 639473
- fault: partition
  at:
    event: the proxy moves
  delay: 4s 500ms
  lasts: 1m 13s 300ms
  dice: 369160
- fault: missed-states
  at:
    event: the proxy moves
  lasts: 45s 800ms
  bystander: true
  dice: 127399

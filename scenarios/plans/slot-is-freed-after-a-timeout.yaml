version: 1
scenario: proxy-bad-value
nodes: 2
showed: "\"workload-budget\" broken on Deployment default/web at 10m40.290s: DaemonSet default/logs, Deployment default/web are rolling together, and the limit is 1"
seed: 170000000082
faults:
- fault: timeout
  after:
    event: the second is right
  at:
    event: "operator: PATCH default/deployments/web as reconvoy.dev/proxy-env"
  lasts: 5s 700ms
  dice: 177554

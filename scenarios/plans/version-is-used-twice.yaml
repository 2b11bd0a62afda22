version: 1
scenario: fresh-install
nodes: 3
showed: "\"converges\" broken at 43m03.032s: \"the ClusterNetwork is Ready\" is still not so, long after the last fault: handover: node-1: is stuck in Restarting, waiting for its new pods to be Ready; nothing routes its Services; `kubectl annotate node node-1 reconvoy.dev/retry=true` tries again; node-2: waits for its turn; node-3: waits for its turn"
seed: 150016000230
faults:
- fault: etcd-restore
  after:
    event: "node: AtRest -> Restarting"
  at:
    event: "operator: DELETE kube-system/pods/cilium-envoy-*@node-1"
  delay: 4s
  lasts: 5s
  dice: 622487
- fault: lagging-watch
  at:
    event: "operator: PATCH clusternetworks/cluster as reconvoy.dev/handover"
  lasts: 28s 100ms
  target: deployments.apps
  dice: 992017

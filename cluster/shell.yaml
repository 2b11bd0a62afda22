# For `kubectl exec`: a shell with each node's processes and network.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: shell, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: shell}}
  template:
    metadata: {labels: {k8s-app: shell}}
    spec:
      hostNetwork: true
      hostPID: true
      tolerations: [{operator: Exists}]
      containers: [{name: shell, image: localhost/tools:local, securityContext: {privileged: true}}]

version: 1
name: deployments
description: Kubernetes' own Deployment and ReplicaSet controllers, in place of the simulated ones
programs:
  real:
    command: [kube-controller-manager, "--kubeconfig={kubeconfig}", --secure-port=0, "--controllers=deployment,replicaset"]
processes: [{name: manager, runs: real}]
cluster: {without: [deployments, replicasets]}
steps:
  - when: rest
    apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: "web:1"}]}}
  - when: rest
    patch:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: {template: {spec: {containers: [{name: web, image: "web:2"}]}}}
expect:
  - name: two new pods run
    rule: size(pods) == 2 && pods.all(pod, pod.spec.containers[0].image == 'web:2')

version: 1
name: jobs
description: Kubernetes' own Job controller, in place of the simulated one
programs:
  real:
    command: [kube-controller-manager, "--kubeconfig={kubeconfig}", --secure-port=0, --controllers=job]
processes: [{name: manager, runs: real}]
cluster: {without: [jobs]}
steps:
  - when: rest
    apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: backup}
      spec:
        completions: 3
        parallelism: 2
        template: {spec: {restartPolicy: Never, containers: [{name: backup, image: "backup:1"}]}}
expect:
  - {apiVersion: batch/v1, kind: Job, metadata: {name: backup}, status: {conditions: [{type: Complete, status: "True"}]}}

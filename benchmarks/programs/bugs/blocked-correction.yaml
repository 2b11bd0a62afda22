version: 1
name: blocked-correction
programs:
  operator: {command: [known-bug, blocked-correction]}
processes: [{name: operator, runs: operator}]
cluster:
  load: [../crd.yaml]
  objects:
    - {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: linux}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: db}
      spec:
        strategy: {type: Recreate}
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec: {nodeSelector: {kubernetes.io/os: linux}, containers: [{name: db, image: "db:1"}]}
steps:
  - when: rest
    patch: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: lunix}}
  - when: rest
    patch: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: linux}}
expect:
  - name: it runs
    rule: pods.exists(pod, pod.status.phase == 'Running')

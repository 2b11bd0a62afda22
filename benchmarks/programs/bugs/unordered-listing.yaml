version: 1
name: unordered-listing
programs:
  operator: {command: [known-bug, unordered-listing]}
processes: [{name: operator, runs: operator}]
cluster:
  load: [../crd.yaml]
  objects:
    - {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {size: 3}}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 3
        selector: {matchLabels: {app: db}}
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1"}]}}
        volumeClaimTemplates:
          - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
steps:
  - when: rest
    patch: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {size: 2}}
expect:
  - name: no dead member stays
    rule: "!pods.exists(pod, has(pod.metadata.annotations) && 'decommissioned' in pod.metadata.annotations)"

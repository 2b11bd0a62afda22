version: 1
name: missed-termination
programs:
  operator: {command: [known-bug, missed-termination]}
processes: [{name: operator, runs: operator}]
cluster:
  load: [../crd.yaml]
  objects:
    - {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {size: 2}}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 2
        selector: {matchLabels: {app: db}}
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1"}]}}
        volumeClaimTemplates:
          - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
steps:
  - when: rest
    patch: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {size: 1}}

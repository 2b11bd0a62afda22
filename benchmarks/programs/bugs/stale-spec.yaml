version: 1
name: stale-spec
programs:
  operator: {command: [known-bug, stale-spec]}
processes: [{name: operator, runs: operator}]
cluster:
  load: [../crd.yaml]
  objects:
    - {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: 10Gi}}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 1
        selector: {matchLabels: {app: db}}
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1"}]}}
        volumeClaimTemplates:
          - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}
steps:
  - when: rest
    patch: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: 15Gi}}

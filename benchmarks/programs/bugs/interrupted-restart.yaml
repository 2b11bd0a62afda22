version: 1
name: interrupted-restart
programs:
  operator: {command: [known-bug, interrupted-restart]}
processes: [{name: operator, runs: operator}]
cluster:
  load: [../crd.yaml]
  objects:
    - {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: old}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {setting: old}}
steps:
  - when: rest
    patch: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {setting: new}}

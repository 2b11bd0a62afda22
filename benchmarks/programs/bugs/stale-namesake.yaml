version: 1
name: stale-namesake
programs:
  operator: {command: [known-bug, stale-namesake]}
processes: [{name: operator, runs: operator}]
cluster:
  load: [../crd.yaml]
  objects:
    - {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {}}
steps:
  - when: rest
    delete: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {}}
  - when: rest
    apply: {apiVersion: example.com/v1, kind: Db, metadata: {name: db}, spec: {}}

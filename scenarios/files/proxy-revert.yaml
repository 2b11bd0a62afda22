version: 1
name: proxy-revert
description: A bad noProxy passes two Deployments and breaks a StatefulSet's pod, and the revert reaches them all
cluster:
  nodes: 2
  with: [cluster-network, webhook, proxy-clients]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        serviceCIDRs: [10.96.0.0/12]
        proxy:
          httpsProxy: http://proxy.example.com:3128
          noProxy: [.corp.example.com]
          write: Admission
          rollout: {maxUnavailable: 1, timeout: 1m}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: api, annotations: {reconvoy.dev/inject-proxy: "*"}}
      spec:
        selector: {matchLabels: {app: api}}
        template: {metadata: {labels: {app: api}}, spec: {containers: [{name: app, image: app}]}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, annotations: {reconvoy.dev/inject-proxy: "*"}}
      spec:
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db, annotations: {reconvoy.dev/inject-proxy: db}}
      spec:
        replicas: 2
        selector: {matchLabels: {app: db}}
        template:
          metadata: {labels: {app: db}}
          spec: {containers: [{name: db, image: db, env: [{name: NEEDS_DIRECTLY, value: vault.corp.example.com}]}]}
processes:
  - {name: operator, runs: reconvoy-webhook, serviceAccount: kube-system/reconvoy, replicas: 2}
steps:
  - when: rest
    name: noProxy is mistyped
    patch: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {proxy: {noProxy: [.crop.example.com]}}}
  - when: rest
    name: the change is reverted
    patch: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, metadata: {name: cluster}, spec: {proxy: {noProxy: [.corp.example.com]}}}

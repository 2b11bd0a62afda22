version: 1
name: proxy-takeover
description: Taking over from cluster-capi-operator's injector without a restart, then a new proxy and an undo
cluster:
  nodes: 2
  with: [cluster-network, webhook, proxy-clients, openshift]
  objects:
    - apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      status: {httpProxy: "http://old.example.com:3128", httpsProxy: "http://old.example.com:3128", noProxy: ".svc,localhost"}
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {proxy: {from: OpenShift, upperCaseOnly: true, write: Admission, rollout: {maxUnavailable: 1}}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}, annotations: {capi-operator.openshift.io/inject-proxy: manager}}
          spec: {containers: [{name: manager, image: provider}, {name: sidecar, image: mesh, env: [{name: HTTPS_PROXY, value: "http://own"}]}]}
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: logs}
      spec:
        selector: {matchLabels: {app: logs}}
        template:
          metadata: {labels: {app: logs}, annotations: {capi-operator.openshift.io/inject-proxy: manager}}
          spec: {containers: [{name: manager, image: provider}]}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: mirror}
      spec:
        selector: {matchLabels: {app: mirror}}
        template:
          metadata: {labels: {app: mirror}, annotations: {capi-operator.openshift.io/inject-proxy: manager}}
          spec: {containers: [{name: manager, image: provider}]}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: bystander}
      spec:
        selector: {matchLabels: {app: bystander}}
        template:
          metadata: {labels: {app: bystander}}
          spec: {containers: [{name: manager, image: provider}]}
processes: []
faults: {also: [etcd-restore]}
steps:
  - {when: now, do: inject-as-capi}
  - {when: rest, start: {name: operator, runs: reconvoy-webhook, serviceAccount: kube-system/reconvoy}}
  - when: rest
    name: OpenShift's proxy changes
    patch:
      apiVersion: config.openshift.io/v1
      kind: Proxy
      metadata: {name: cluster}
      status: {httpProxy: null, httpsProxy: "http://new.example.com:3128"}
  - {when: rest, do: undo-web}

version: 1
name: proxy-bad-value
description: A mistyped proxy breaks one workload and no more, and the correction gets through
cluster:
  nodes: 2
  with: [cluster-network, webhook, proxy-clients]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        serviceCIDRs: [10.96.0.0/12]
        proxy: {httpsProxy: "http://proxy.example.com:3128", write: Admission, rollout: {maxUnavailable: 1, timeout: 1m}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: api}
      spec:
        replicas: 2
        selector: {matchLabels: {app: api}}
        template:
          metadata: {labels: {app: api}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: logs}
      spec:
        selector: {matchLabels: {app: logs}}
        template:
          metadata: {labels: {app: logs}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
    # It never comes up, and must hold up nobody.
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: already-broken}
      spec:
        selector: {matchLabels: {app: already-broken}}
        template:
          metadata: {labels: {app: already-broken}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app, env: [{name: A, valueFrom: {secretKeyRef: {name: lost, key: a}}}]}]}
processes:
  - {name: operator, runs: reconvoy-webhook, serviceAccount: kube-system/reconvoy, replicas: 2}
steps:
  - when: rest
    name: the proxy is mistyped
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {proxy: {httpsProxy: "http://typo.example.com:3128"}}
  - when: rest
    name: the first correction is no URL
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {proxy: {httpsProxy: "http://new example.com"}}
  - when: rest
    name: the second is right
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {proxy: {httpsProxy: "http://new.example.com:3128"}}

version: 1
name: upgrade
description: A new proxy, Cilium 1.18 to 1.19, then kube-proxy's work handed to Cilium node by node
cluster:
  nodes: 5
  with: [kubeadm, cilium-1.18, cluster-network, proxy-clients]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        podCIDRs: [10.244.0.0/16]
        serviceCIDRs: [10.96.0.0/12]
        proxy: {httpProxy: "http://old-proxy.example.com:3128"}
        kubeProxy: {enabled: true}
        cilium: {version: 1.18.4, values: {operator: {replicas: 1}}}
        rollout: {drain: true}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: "example.com/web:1"}, {name: sidecar, image: "example.com/mesh:1"}]}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: mirror, annotations: {reconvoy.dev/inject-proxy: "*"}}
      spec:
        selector: {matchLabels: {app: mirror}}
        template:
          metadata: {labels: {app: mirror}}
          spec: {containers: [{name: app, image: "example.com/mirror:1"}]}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: provider}
      spec:
        selector: {matchLabels: {app: provider}}
        template:
          metadata: {labels: {app: provider}, annotations: {capi-operator.openshift.io/inject-proxy: manager}}
          spec: {containers: [{name: manager, image: "example.com/provider:1"}]}
processes:
  - {name: operator, runs: reconvoy, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: the ClusterNetwork asks for a new proxy, Cilium 1.19 and no kube-proxy
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        apiServer: {host: 192.0.2.10, port: 6443}
        proxy: {httpProxy: "http://proxy.example.com:3128", httpsProxy: "http://proxy.example.com:3128"}
        kubeProxy: {enabled: false}
        cilium: {version: 1.19.4}
  - when: {apiVersion: v1, kind: Node, metadata: {labels: {reconvoy.dev/cilium-profile: overlap}}}
    name: the operator is replaced, with old and new running together
    upgrade: {process: operator, to: reconvoy}
expect:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      template:
        spec:
          containers:
            - {name: app, env: &proxy [{name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}]}
            - {name: sidecar, env: null}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: mirror}
    spec: {template: {spec: {containers: [{env: *proxy}]}}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: provider}
    spec: {template: {spec: {containers: [{env: *proxy}]}}}

version: 1
name: proxy
description: Workloads get a proxy with a login and a CA, one at a time
cluster:
  nodes: 2
  with: [cluster-network, proxy-clients]
  objects:
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        serviceCIDRs: [10.96.0.0/12]
        proxy:
          httpsProxy: http://proxy.example.com:3128
          credentialsSecretRef: {name: login}
          credentialNamespaces: {}
          trustedCA: {name: corporate-ca}
          rollout: {maxUnavailable: 1}
    - {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: kube-system}, stringData: {username: svc, password: first-password}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: corporate-ca, namespace: kube-system}
      data: {ca-bundle.crt: "-----BEGIN CERTIFICATE-----\nb2xk\n-----END CERTIFICATE-----"}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: mirror}
      spec:
        selector: {matchLabels: {app: mirror}}
        template:
          metadata: {labels: {app: mirror}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
    - apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: logs}
      spec:
        selector: {matchLabels: {app: logs}}
        template:
          metadata: {labels: {app: logs}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
processes: []

version: 1
name: proxy-rotation
description: The proxy's password, then its CA and its address change, while workloads come and opt out
cluster:
  nodes: 2
  with: [cluster-network, webhook, proxy-clients]
  objects:
    - {apiVersion: v1, kind: Namespace, metadata: {name: trusted, labels: {proxy-login: allowed}}}
    - apiVersion: v1
      kind: Secret
      metadata: {name: login, namespace: kube-system}
      stringData: {username: svc, password: first-pa$$word}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: corporate-ca, namespace: kube-system}
      data: {ca-bundle.crt: "-----BEGIN CERTIFICATE-----\nb2xk\n-----END CERTIFICATE-----"}
    - apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec:
        serviceCIDRs: [10.96.0.0/12]
        proxy:
          httpsProxy: http://old.example.com:3128
          credentialsSecretRef: {name: login}
          credentialNamespaces: {matchLabels: {proxy-login: allowed}}
          trustedCA: {name: corporate-ca}
          write: Admission
          rollout: {maxUnavailable: 1}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: trusted}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app, env: [{name: URL, value: $(HTTPS_PROXY)}]}, {name: sidecar, image: mesh}]}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: mirror, namespace: trusted}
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
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: bystander}
      spec:
        selector: {matchLabels: {app: bystander}}
        template:
          metadata: {labels: {app: bystander}}
          spec: {containers: [{name: app, image: app}]}
processes:
  - {name: operator, runs: reconvoy-webhook, serviceAccount: kube-system/reconvoy, replicas: 2}
faults: {also: [etcd-restore]}
steps:
  - when: rest
    name: the password is rotated
    patch: {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: kube-system}, stringData: {password: second-password}}
  - when: rest
    name: the CA is replaced
    patch:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: corporate-ca, namespace: kube-system}
      data: {ca-bundle.crt: "-----BEGIN CERTIFICATE-----\nbmV3\n-----END CERTIFICATE-----"}
  - when: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork, status: {workloads: {Queued: 1}}}
    name: the proxy moves
    patch:
      apiVersion: reconvoy.dev/v1alpha1
      kind: ClusterNetwork
      metadata: {name: cluster}
      spec: {proxy: {httpsProxy: "http://new.example.com:3128"}}
  - when: now
    name: a new workload arrives
    apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: late, namespace: trusted}
      spec:
        selector: {matchLabels: {app: late}}
        template:
          metadata: {labels: {app: late}, annotations: {reconvoy.dev/inject-proxy: app}}
          spec: {containers: [{name: app, image: app}]}
  - when: rest
    name: the last workload of its namespace opts out
    patch:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: logs}
      spec: {template: {metadata: {annotations: {reconvoy.dev/inject-proxy: null}}}}
# A copy whose workload must wait after all is removed, and made again. The invariant "copies"
# judges each deletion.
waive:
  - {oracle: no-extra-deletions, for: secrets/trusted/proxy-login-}
  - {oracle: no-extra-deletions, for: configmaps/default/proxy-ca-}
  - {oracle: no-extra-deletions, for: configmaps/trusted/proxy-ca-}

version: 1
name: stored
description: What the stored objects refer to
cluster:
  nodes: 0
  with: [cilium-1.18, cluster-network, proxy-clients]
  objects:
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {proxy-login: allowed}}}
    - {apiVersion: v1, kind: Secret, metadata: {name: proxy-login, namespace: kube-system}, stringData: {username: svc, password: first-password}}
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: corporate-ca, namespace: kube-system}
      data: {ca-bundle.crt: "-----BEGIN CERTIFICATE-----\nb2xk\n-----END CERTIFICATE-----"}
processes: []

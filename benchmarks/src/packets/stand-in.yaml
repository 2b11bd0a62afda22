# A second real Service proxy, in place of Cilium: kube-proxy in nftables mode, in a table of its own.
# It finds no iptables, so it leaves the first one's rules alone. It takes the health port once that is free.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: stand-in, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: stand-in}}
  template:
    metadata: {labels: {k8s-app: stand-in}}
    spec:
      hostNetwork: true
      serviceAccountName: kube-proxy
      terminationGracePeriodSeconds: 1
      tolerations: [{operator: Exists}]
      volumes: [{name: access, configMap: {name: kube-proxy}}]
      containers:
        - name: stand-in
          image: localhost/tools:local
          securityContext: {privileged: true}
          volumeMounts: [{name: access, mountPath: /access}]
          command: [bash, -ec]
          args:
            - |
              cat >/opt/nft <<'WRAPPER'
              #!/bin/bash
              set -o pipefail
              /usr/bin/sed s/kube-proxy/stand-in/ | /usr/sbin/nft "${@/kube-proxy/stand-in}" | /usr/bin/sed s/stand-in/kube-proxy/g
              WRAPPER
              chmod +x /opt/nft
              PATH=/opt exec /usr/local/bin/kube-proxy --proxy-mode nftables --kubeconfig /access/kubeconfig.conf \
                --cluster-cidr 10.244.0.0/16 --metrics-bind-address 127.0.0.1:10349

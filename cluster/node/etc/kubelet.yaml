apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /etc/cluster-ca.crt}}
# Only the API server has a certificate for it.
authorization: {mode: AlwaysAllow}
# Everything is in memory, and no image can be pulled again.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}

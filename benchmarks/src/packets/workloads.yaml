# Backends that outlast their endpoints, as those of a careful team do, and two kinds of client.
apiVersion: v1
kind: Service
metadata: {name: backend}
spec:
  type: LoadBalancer
  clusterIP: 10.96.0.80
  selector: {app: backend}
  ports: [{port: 8080, nodePort: 30080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: backend}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: backend}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: backend}
spec:
  replicas: 2
  selector: {matchLabels: {app: backend}}
  template:
    metadata: {labels: {app: backend}}
    spec:
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor,
           labelSelector: {matchLabels: {app: backend}}, matchLabelKeys: [pod-template-hash]}
      containers:
        - name: backend
          image: localhost/tools:local
          resources: {requests: {cpu: 100m}}
          command: [traffic, serve]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5, timeoutSeconds: 5}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  replicas: 2
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      terminationGracePeriodSeconds: 1
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor,
           labelSelector: {matchLabels: {app: client}}, matchLabelKeys: [pod-template-hash]}
      containers:
        - name: client
          image: localhost/tools:local
          resources: {requests: {cpu: 100m}}
          command: [traffic, call, "192.0.2.1:9000", "pod=10.96.0.80:8080", "pod=$(NODE):30080"]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
---
# No drain moves these.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: daemon}
spec:
  selector: {matchLabels: {app: daemon}}
  template:
    metadata: {labels: {app: daemon}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: client
          image: localhost/tools:local
          resources: {requests: {cpu: 100m}}
          command: [traffic, call, "192.0.2.1:9000", "daemon=10.96.0.80:8080"]

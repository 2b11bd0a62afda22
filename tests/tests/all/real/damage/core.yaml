apiVersion: v1
kind: ConfigMap
metadata:
  name: config
  labels: {app: web}
  annotations: {example.com/note: text}
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]
data: {level: debug}
binaryData: {blob: YQ==}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {level: debug}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, type: kubernetes.io/basic-auth, stringData: {password: text}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, type: kubernetes.io/tls, immutable: true, data: {tls.crt: YQ==, tls.key: YQ==}}
---
{apiVersion: v1, kind: Secret, metadata: {name: registry}, type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: e30=}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [{name: login}], imagePullSecrets: [{name: registry}]}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {pod-security.kubernetes.io/warn: baseline, pod-security.kubernetes.io/warn-version: v1.30}}
spec: {finalizers: [example.com/hold]}
status: {phase: Active}
---
apiVersion: v1
kind: Node
metadata: {name: node-1, labels: {node-role.kubernetes.io/worker: ""}}
spec:
  podCIDR: 10.244.0.0/24
  podCIDRs: [10.244.0.0/24, "fd00::/64"]
  providerID: cloud://1
  taints: [{key: spot, value: "yes", effect: NoSchedule}, {key: down, effect: NoExecute}]
status:
  capacity: {cpu: "4", pods: "110"}
  addresses: [{type: InternalIP, address: 192.0.2.1}]
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Service
metadata: {name: inside}
spec:
  selector: {app: web}
  clusterIP: 10.96.0.50
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
  trafficDistribution: PreferClose
  ports: [{name: http, port: 80, targetPort: http, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec:
  type: LoadBalancer
  selector: {app: web}
  externalTrafficPolicy: Local
  externalIPs: [192.0.2.80]
  loadBalancerClass: example.com/metal
  loadBalancerSourceRanges: [192.0.2.0/24]
  ports: [{name: http, port: 80, nodePort: 30001}, {name: https, port: 443}]
status: {loadBalancer: {ingress: [{ip: 192.0.2.81, ipMode: VIP}, {hostname: web.example.com}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: on-nodes}, spec: {type: NodePort, ipFamilyPolicy: PreferDualStack, ports: [{port: 80, nodePort: 30003}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {app: web}}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: db.example.com}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: manual}
subsets:
  - addresses: [{ip: 192.0.2.1, hostname: one, nodeName: node-1}]
    notReadyAddresses: [{ip: 192.0.2.2}]
    ports: [{name: http, port: 80}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Event
metadata: {name: old.1}
involvedObject: {kind: Pod, namespace: default, name: web}
reason: Started
message: text
count: 1
type: Normal
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new.1}
eventTime: "2026-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2026-01-01T00:01:00.000000Z"}
regarding: {kind: Pod, namespace: default, name: web}
reportingController: example.com/web
reportingInstance: web-1
action: Start
reason: Started
note: text
type: Normal
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk, namespace: strict}
spec: {accessModes: [ReadWriteOnce], volumeName: disk, resources: {requests: {storage: 512Mi}}}
status: {phase: Bound, accessModes: [ReadWriteOnce], capacity: {storage: 512Mi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: clone}
spec:
  accessModes: [ReadWriteOncePod]
  storageClassName: slow
  volumeMode: Block
  selector: {matchLabels: {tier: gold}}
  dataSource: {kind: PersistentVolumeClaim, name: disk}
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  storageClassName: slow
  claimRef: {namespace: strict, name: disk}
  csi: {driver: disks.example.com, volumeHandle: one, nodePublishSecretRef: {name: login, namespace: default}}
status: {phase: Pending}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  capacity: {storage: 1Gi}
  persistentVolumeReclaimPolicy: Delete
  local: {path: /mnt/disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [node-1]}]}]}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota, namespace: aside}
spec:
  hard: {pods: "10", requests.cpu: "4", count/jobs.batch: "5"}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: "10"}, used: {pods: "1"}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: aside}
spec:
  limits:
    - {type: Container, min: {cpu: 100m}, max: {cpu: "2"}, default: {cpu: "1", memory: 1Gi}, defaultRequest: {cpu: 200m}, maxLimitRequestRatio: {cpu: "5"}}
    - {type: Pod, max: {memory: 4Gi}}
    - {type: PersistentVolumeClaim, min: {storage: 1Gi}}

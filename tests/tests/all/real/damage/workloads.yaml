apiVersion: v1
kind: Pod
metadata: {name: containers, labels: {app: web}, annotations: {example.com/note: text}}
spec:
  serviceAccountName: web
  priorityClassName: high
  activeDeadlineSeconds: 300
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
  volumes: [{name: data, emptyDir: {}}, {name: disk, persistentVolumeClaim: {claimName: disk}}]
  initContainers:
    - {name: init, image: "init:1", command: [prepare]}
    - {name: sidecar, image: "mesh:1", restartPolicy: Always, readinessProbe: {tcpSocket: {port: 15000}}}
  containers:
    - name: app
      image: app:1
      ports: [{name: http, containerPort: 80, hostPort: 8080}, {name: dns, containerPort: 53, protocol: UDP, hostPort: 53}]
      env:
        - {name: PLAIN, value: text}
        - {name: FIELD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
        - {name: SECRET, valueFrom: {secretKeyRef: {name: login, key: password}}}
        - {name: CONFIG, valueFrom: {configMapKeyRef: {name: config, key: level}}}
      envFrom: [{prefix: A_, configMapRef: {name: config}}, {secretRef: {name: login}}]
      resources:
        requests: {cpu: 100m, memory: 64Mi, example.com/gpu: "1"}
        limits: {cpu: "1", memory: 128Mi, example.com/gpu: "1", hugepages-2Mi: 4Mi}
        claims: [{name: gpu}]
      resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
      volumeMounts: [{name: data, mountPath: /data, subPath: app}, {name: data, mountPath: /all, readOnly: true, recursiveReadOnly: Enabled}]
      volumeDevices: [{name: disk, devicePath: /dev/disk}]
      livenessProbe: {httpGet: {path: /live, port: http, httpHeaders: [{name: Accept, value: text}]}, periodSeconds: 5}
      readinessProbe: {grpc: {port: 81}, successThreshold: 2}
      startupProbe: {exec: {command: [check]}, terminationGracePeriodSeconds: 5}
      lifecycle: {postStart: {exec: {command: [greet]}}, preStop: {sleep: {seconds: 5}}}
status:
  phase: Running
  qosClass: Burstable
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  podIP: 10.244.0.5
  podIPs: [{ip: 10.244.0.5}]
  conditions: [{type: Ready, status: "True"}]
  containerStatuses: [{name: app, image: "app:1", imageID: "", ready: true, restartCount: 0, state: {running: {}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: placed, labels: {app: web, hash: one}}
spec:
  runtimeClassName: sandbox
  schedulingGates: [{name: example.com/queue}]
  readinessGates: [{conditionType: example.com/ready}]
  nodeSelector: {kubernetes.io/os: linux}
  os: {name: linux}
  hostname: web
  subdomain: webs
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.7, hostnames: [db.example.com]}]
  tolerations: [{key: spot, value: "yes", effect: NoSchedule}, {key: down, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
  topologySpreadConstraints:
    - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [hash]}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: disk, operator: In, values: [ssd]}, {key: cores, operator: Gt, values: ["4"]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, preference: {matchExpressions: [{key: near, operator: Exists}]}}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, namespaces: [default], labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, podAffinityTerm: {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [hash]}}]
  containers: [{name: app, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: host}
spec:
  hostNetwork: true
  hostPID: true
  nodeName: node-1
  restartPolicy: Never
  resources: {limits: {cpu: "2", memory: 1Gi}}
  securityContext:
    runAsUser: 1000
    fsGroup: 2000
    supplementalGroups: [3000]
    sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]
    seccompProfile: {type: Localhost, localhostProfile: audit.json}
    appArmorProfile: {type: Localhost, localhostProfile: audit}
  volumes: [{name: root, hostPath: {path: /run, type: Directory}}]
  containers:
    - name: agent
      image: agent:1
      ports: [{containerPort: 9100}]
      resources: {requests: {cpu: 500m}, limits: {cpu: "1"}}
      securityContext: {privileged: true, runAsGroup: 0, capabilities: {add: [NET_ADMIN]}}
      volumeMounts: [{name: root, mountPath: /host, mountPropagation: Bidirectional}]
---
apiVersion: v1
kind: Pod
metadata: {name: restricted, namespace: strict}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: data, emptyDir: {}}]
  containers:
    - name: app
      image: app:1
      ports: [{containerPort: 80}]
      resources: {requests: {cpu: 200m}, limits: {cpu: "1", memory: 1Gi}}
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}
---
apiVersion: v1
kind: Pod
metadata: {name: baseline, namespace: baseline}
spec:
  securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: "1"}], seLinuxOptions: {type: container_t}}
  containers: [{name: app, image: "app:1", securityContext: {capabilities: {add: [CHOWN]}}, livenessProbe: {httpGet: {port: 80}}}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: volumes}
template:
  spec:
    containers: [{name: app, image: "app:1"}]
    volumes:
      - {name: memory, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
      - {name: secret, secret: {secretName: login, defaultMode: 256, items: [{key: password, path: password, mode: 256}]}}
      - {name: config, configMap: {name: config, items: [{key: level, path: a/level}]}}
      - name: about
        downwardAPI:
          items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: cpu, resourceFieldRef: {containerName: app, resource: limits.cpu}}]
      - name: projected
        projected:
          sources:
            - secret: {name: login, items: [{key: user, path: user}]}
            - configMap: {name: config, items: [{key: level, path: level}]}
            - serviceAccountToken: {path: token, expirationSeconds: 600}
      - {name: nfs, nfs: {server: files, path: /home}}
      - {name: csi, csi: {driver: disks.example.com, nodePublishSecretRef: {name: login}}}
      - {name: iscsi, iscsi: {targetPortal: "192.0.2.9:3260", iqn: "iqn.2026-01.com.example:disk", lun: 1}}
      - name: scratch
        ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  minReadySeconds: 5
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  selector: {matchLabels: {app: web}, matchExpressions: [{key: retired, operator: DoesNotExist}]}
  template:
    metadata: {labels: {app: web}, annotations: {example.com/note: text}}
    spec:
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
status: {observedGeneration: 1, replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 2, collisionCount: 1, conditions: [{type: Available, status: "True"}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web, namespace: strict}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
status: {replicas: 2, fullyLabeledReplicas: 2, readyReplicas: 1, availableReplicas: 1}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  replicas: 2
  selector: {app: web}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
status: {replicas: 2, readyReplicas: 1}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: true
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
status: {currentNumberScheduled: 2, numberMisscheduled: 0, desiredNumberScheduled: 2, numberReady: 1}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  serviceName: webs
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]
status: {replicas: 1, readyReplicas: 1, currentReplicas: 1, availableReplicas: 1}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: web-1}, revision: 1, data: {spec: {}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 5
  parallelism: 2
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  managedBy: example.com/queue
  podFailurePolicy:
    rules:
      - {action: FailIndex, onExitCodes: {containerName: app, operator: In, values: [1, 42]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
  template:
    metadata: {labels: {app: web}}
    spec:
      restartPolicy: Never
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
status: {startTime: "2026-01-01T00:00:00Z", active: 2, ready: 1, succeeded: 1, completedIndexes: "0"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: waiting}
spec:
  suspend: true
  activeDeadlineSeconds: 60
  ttlSecondsAfterFinished: 60
  template:
    metadata: {labels: {app: web}}
    spec:
      restartPolicy: OnFailure
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: done}
spec:
  manualSelector: true
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      restartPolicy: Never
      containers: [{name: app, image: "app:1", ports: [{containerPort: 80}]}]
status:
  startTime: "2026-01-01T00:00:00Z"
  completionTime: "2026-01-01T00:01:00Z"
  succeeded: 1
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "*/5 0-3 * jan mon"
  timeZone: Europe/Oslo
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  jobTemplate:
    metadata: {labels: {app: web}}
    spec: {backoffLimit: 2, template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}}}
status: {lastScheduleTime: "2026-01-01T00:00:00Z"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
    - {type: ContainerResource, containerResource: {name: memory, container: app, target: {type: AverageValue, averageValue: 1Gi}}}
    - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: "10"}}}
    - {type: Object, object: {describedObject: {apiVersion: v1, kind: Service, name: web}, metric: {name: hits}, target: {type: Value, value: 1k}}}
    - {type: External, external: {metric: {name: queue, selector: {matchLabels: {a: b}}}, target: {type: Value, value: "30"}}}
  behavior: {scaleDown: {stabilizationWindowSeconds: 300, selectPolicy: Min, policies: [{type: Percent, value: 10, periodSeconds: 60}]}}
status: {currentReplicas: 2, desiredReplicas: 3}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: simple}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3, targetCPUUtilizationPercentage: 50}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: web}}}
status:
  disruptionsAllowed: 1
  currentHealthy: 2
  desiredHealthy: 1
  expectedPods: 2
  conditions: [{type: DisruptionAllowed, status: "True", reason: SufficientPods, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]

# What the specimens refer to, and what gives the admission plug-ins work.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: registry}]}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {sandbox: "true"}, tolerations: [{key: sandbox, operator: Exists}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disks
allowVolumeExpansion: true
---
{apiVersion: v1, kind: Namespace, metadata: {name: aside}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: baseline, labels: {pod-security.kubernetes.io/enforce: baseline}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: baseline}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: strict}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: strict}
spec:
  limits:
    - {type: Container, min: {cpu: 50m}, max: {cpu: "2", memory: 2Gi}, defaultRequest: {cpu: 500m, memory: 64Mi}, maxLimitRequestRatio: {cpu: "10"}}
    - {type: Pod, max: {cpu: "5"}}
    - {type: PersistentVolumeClaim, min: {storage: 1Mi}, max: {storage: 10Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota, namespace: strict}
spec: {hard: &hard {pods: "5", requests.cpu: "2", limits.memory: 12Gi, requests.storage: 8Gi}}
status: {hard: *hard, used: {pods: "0", requests.cpu: "0", limits.memory: "0", requests.storage: "0"}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
            spec:
              type: object
              required: [size]
              x-kubernetes-validations:
                - {rule: "self.?replicas.orValue(0) <= self.?most.orValue(100)", message: too many, fieldPath: .replicas}
                - {rule: "!has(self.__namespace__) || self.__namespace__.matches('^[a-z]+$')"}
              properties:
                size: {type: string, enum: [Small, Large], x-kubernetes-validations: [{rule: self == oldSelf}]}
                replicas: {type: integer, format: int32}
                most: {type: integer, minimum: 1, maximum: 1000, default: 10}
                namespace: {type: string, maxLength: 63}
                address: {type: string, format: ipv4}
                range: {type: string, format: cidr}
                host: {type: string, format: hostname}
                link: {type: string, format: uri}
                since: {type: string, format: date-time}
                word: {type: string, pattern: "^[a-z]+$", minLength: 1, nullable: true}
                tags: {type: array, maxItems: 3, x-kubernetes-list-type: set, items: {type: string}}
                notes: {type: object, maxProperties: 2, additionalProperties: {type: string, maxLength: 20}}
                source:
                  type: object
                  oneOf: [{required: [file]}, {required: [url]}]
                  properties: {file: {type: string}, url: {type: string}}
                ports:
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      number: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}, {rule: self < 65536}]}
            status: {type: object, properties: {replicas: {type: integer}, phase: {type: string, enum: [Up, Down]}}}

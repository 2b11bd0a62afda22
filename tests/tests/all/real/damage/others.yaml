apiVersion: example.com/v1
kind: Widget
metadata: {name: one}
spec:
  size: Small
  replicas: 2
  namespace: shop
  address: 192.0.2.1
  range: 192.0.2.0/24
  host: example.com
  link: https://example.com/
  since: "2026-01-01T00:00:00Z"
  word: text
  tags: [one, two]
  notes: {a: b}
  source: {file: /a}
  ports: [{name: http, number: 80}, {name: dns, number: 53}]
status: {replicas: 1, phase: Up}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, singular: gadget, kind: Gadget, shortNames: [gd], categories: [all]}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: none, path: /convert}}}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.selector}}
      additionalPrinterColumns: [{name: Size, type: integer, format: int32, jsonPath: .spec.size}]
      selectableFields: [{jsonPath: .spec.size}]
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}
    - name: v1beta1
      served: false
      storage: false
      deprecated: true
      deprecationWarning: use v1
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gizmos.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: gizmos, kind: Gizmo}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              required: [mode]
              anyOf: [{required: [port]}, {properties: {mode: {enum: [Slow]}}}]
              x-kubernetes-validations: [{rule: "self.mode == 'Fast' || self.count < 5", message: too slow, fieldPath: .count}]
              properties:
                mode: {type: string, enum: [Fast, Slow], default: Fast, x-kubernetes-validations: [{rule: self == oldSelf}]}
                count: {type: integer, minimum: 0, default: 1}
                port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                labels: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                hosts:
                  type: array
                  maxItems: 100
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 253, pattern: "^[a-z.]+$"}
                  x-kubernetes-validations: [{rule: "self.all(it, it.contains('.'))"}]
                peers:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.none.example.com}
spec: {group: none.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mutate}
webhooks:
  - name: one.example.com
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig: {service: {namespace: default, name: none, path: /mutate, port: 8443}, caBundle: YQ==}
    rules: [{operations: [CREATE, UPDATE], apiGroups: [none.example.com], apiVersions: [v1], resources: [things, things/status], scope: Namespaced}]
    reinvocationPolicy: IfNeeded
    namespaceSelector: {matchLabels: {inject: "yes"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validate}
webhooks:
  - name: one.example.com
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig: {url: "https://127.0.0.1:1/validate"}
    rules: [{operations: [CREATE, UPDATE], apiGroups: [none.example.com], apiVersions: [v1], resources: [things, things/status], scope: Namespaced}]
    matchConditions: [{name: named, expression: "request.name != 'a'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: few}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{operations: [CREATE], apiGroups: [none.example.com], apiVersions: ["*"], resources: [things], resourceNames: [one]}]
  matchConditions: [{name: named, expression: "object.metadata.name != 'a'"}]
  variables: [{name: most, expression: int(params.data.most)}]
  validations: [{expression: object.spec.size <= variables.most, message: too many, messageExpression: "'at most ' + params.data.most", reason: Forbidden}]
  auditAnnotations: [{key: size, valueExpression: string(object.spec.size)}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: few}
spec:
  policyName: few
  validationActions: [Deny, Audit]
  paramRef: {name: config, namespace: default, parameterNotFoundAction: Deny}
  matchResources: {objectSelector: {matchLabels: {a: b}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods, pods/log], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [list]}, {nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web}, {kind: User, name: someone}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: web, namespace: default}, {kind: Group, apiGroup: rbac.authorization.k8s.io, name: readers}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: edge
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: pages}}
  tls: [{hosts: ["*.example.com"], secretName: tls}]
  rules:
    - host: web.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /api, pathType: ImplementationSpecific, backend: {service: {name: api, port: {name: http}}}}
status: {loadBalancer: {ingress: [{ip: 192.0.2.81}, {hostname: web.example.com}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: edge}
spec: {controller: example.com/edge, parameters: {apiGroup: example.com, kind: Config, name: edge, scope: Namespace, namespace: default}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{podSelector: {}, namespaceSelector: {matchLabels: {a: b}}}], ports: [{port: http}]}]
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.2.0.0/16]}}], ports: [{protocol: UDP, port: 53, endPort: 60}]}]
---
{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.5}, spec: {parentRef: {group: example.com, resource: things, namespace: default, name: one}}}
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [198.51.100.0/24]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
endpoints: [{addresses: [10.244.0.5], hostname: one, nodeName: node-1, zone: north, conditions: {ready: true}, hints: {forZones: [{name: north}]}}]
ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: one, leaseDurationSeconds: 15, leaseTransitions: 1, renewTime: "2026-01-01T00:00:00.000000Z"}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -5, preemptionPolicy: Never}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: virtual}
handler: virtual
overhead: {podFixed: {memory: 64Mi}}
scheduling: {nodeSelector: {virtual: "true"}, tolerations: [{key: virtual, operator: Exists}]}
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: client}
spec:
  signerName: example.com/signer
  usages: [client auth, digital signature]
  expirationSeconds: 3600
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlITU1IVUNBUUF3RXpFUk1BOEdBMVVFQXd3SWMzQmxZMmx0Wlc0d1dUQVRCZ2NxaGtqT1BRSUJCZ2dxaGtqTwpQUU1CQndOQ0FBUjR4UzhZQU1pbVdnc0ZMTHRERFgrVGU4bGNsS1VIVFZjVFNRL09pU1kvY0Urd2V0eGdMZG9mCmdCclJlYUxEQ1VaSnM1UkllUFdiWGo4Vkp3eDk2bkRWb0FBd0NnWUlLb1pJemowRUF3SURSd0F3UkFJZ2NhTFQKRWNLNWJmb2VkcGVDdHN1eDNwb01JRFRDWXhzeTBlV0QvSUt1WDVnQ0lGdXQzR1ovRUFLYWdqM3ZtWTN0bHIzcAphV1VHdklRSy9HLzlwSmxOUHJFWAotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
status: {conditions: [{type: Seen, status: "True"}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: slow}
provisioner: example.com/disks
parameters: {tier: slow}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [north, south]}]}]
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: gold}, driverName: disks.example.com, parameters: {iops: "500"}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disks.example.com}
spec: {attachRequired: false, fsGroupPolicy: File, volumeLifecycleModes: [Persistent], tokenRequests: [{audience: vault, expirationSeconds: 600}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: node-1}
spec: {drivers: [{name: disks.example.com, nodeID: one, topologyKeys: [example.com/zone], allocatable: {count: 8}}]}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: north}, storageClassName: slow, capacity: 1Ti, nodeTopology: {matchLabels: {zone: north}}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: disk}
spec: {attacher: disks.example.com, nodeName: node-1, source: {persistentVolumeName: disk}}
status: {attached: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: robots}
spec:
  priorityLevelConfiguration: {name: robots}
  matchingPrecedence: 9000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: aside, name: robot}}, {kind: Group, group: {name: robots}}]
      resourceRules: [{verbs: [get, list], apiGroups: [""], resources: [pods], namespaces: [aside]}]
      nonResourceRules: [{verbs: [get], nonResourceURLs: [/metrics/*]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: robots}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 5, lendablePercent: 10, limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 10}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {shared: true}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests:
      - {name: first, exactly: {deviceClassName: gpu, count: 2}}
      - {name: second, firstAvailable: [{name: all, deviceClassName: gpu, allocationMode: All}]}
    constraints: [{requests: [first, second/all], matchAttribute: example.com/numa}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {metadata: {labels: {a: b}}, spec: {devices: {requests: [{name: first, exactly: {deviceClassName: gpu}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: node-1}
spec:
  driver: gpu.example.com
  nodeName: node-1
  pool: {name: node-1, generation: 1, resourceSliceCount: 1}
  devices: [{name: gpu-0, attributes: {model: {string: large}, driver: {version: 1.2.3}}, capacity: {memory: {value: 16Gi}}}]

# As much of the CRD as matters here. In a real cluster Cilium's operator registers it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ciliumnodeconfigs.cilium.io}
spec:
  group: cilium.io
  scope: Namespaced
  names: {kind: CiliumNodeConfig, plural: ciliumnodeconfigs}
  versions:
    - name: v2
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [defaults, nodeSelector]
              properties:
                defaults: {type: object, additionalProperties: {type: string}}
                nodeSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - {name: v2alpha1, served: true, storage: false, schema: *schema}

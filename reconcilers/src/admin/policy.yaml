# Refuses other writers' changes to what the operator steers. It guards against accidents, not
# against an administrator. What it guards, it takes from the ClusterNetwork's status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: reconvoy}
spec:
  # A fault in the policy must never stop a cluster's own writes.
  failurePolicy: Ignore
  paramKind: {apiVersion: reconvoy.dev/v1alpha1, kind: ClusterNetwork}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [secrets]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [configmaps]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
      # `helm uninstall` goes on when it cannot write its record.
      - apiGroups: ["", apps, batch, policy, rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [clusterrolebindings, clusterroles, cronjobs, daemonsets, deployments, namespaces,
          poddisruptionbudgets, resourcequotas, rolebindings, roles, serviceaccounts, services, statefulsets]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments]
        resourceNames: [cilium, cilium-envoy, cilium-operator, kube-proxy]
      - apiGroups: [cilium.io]
        apiVersions: ["*"]
        operations: [UPDATE, DELETE]
        resources: [ciliumnodeconfigs]
        resourceNames: [reconvoy-off, reconvoy-overlap, reconvoy-full]
  matchConditions:
    - name: by-another-writer
      expression: >-
        !(request.userInfo.username in ['system:serviceaccount:OPERATOR_NAMESPACE:reconvoy',
        'system:kube-controller-manager', 'system:serviceaccount:kube-system:generic-garbage-collector',
        'system:serviceaccount:kube-system:namespace-controller'])
    - name: not-a-write-of-any-secret
      expression: >-
        request.resource.resource != 'secrets' || request.operation == 'DELETE'
        || request.name.startsWith('sh.helm.release.v1.')
  variables:
    - {name: target, expression: "object != null ? object : oldObject"}
    - {name: name, expression: variables.target.metadata.name}
    - {name: place, expression: "variables.target.metadata.?namespace.orValue('')"}
    - {name: kind, expression: request.resource.resource}
    - {name: user, expression: request.userInfo.username}
    - {name: isUpdate, expression: "request.operation == 'UPDATE'"}
    - {name: isDelete, expression: "request.operation == 'DELETE'"}
    - {name: release, expression: "params.?status.?ciliumRelease.?name.orValue('')"}
    - {name: valuesMap, expression: "params.?spec.?cilium.?configMap.?name.orValue('')"}
    # Flux may act as any ServiceAccount, and only its updates carry its name.
    - name: isFlux
      expression: >-
        variables.valuesMap != '' && (variables.user.endsWith(':helm-controller')
        || dyn(request).?options.?fieldManager.orValue('') in ['helm-controller', 'argocd-controller']
        || (variables.user.startsWith('system:serviceaccount:') && variables.isDelete))
    - name: home
      expression: params.?status.?ciliumRelease.?namespace.orValue('')
    - name: isGuarded
      expression: >-
        variables.release != '' && params.?spec.?cilium.?version.hasValue() && !variables.isFlux
        && !(variables.user in ['cilium', 'cilium-operator'].map(it, 'system:serviceaccount:' + variables.home + ':' + it))
        && !(variables.isDelete && namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
    - {name: isCilium, expression: variables.isGuarded && variables.place == variables.home}
    - name: isConfig
      expression: variables.isCilium && variables.kind == 'configmaps' && variables.name == 'cilium-config'
    - name: isWorkload
      expression: >-
        variables.isCilium && variables.isUpdate && variables.kind in ['daemonsets', 'deployments']
        && variables.name != 'kube-proxy'
    - name: changesData
      expression: "!variables.isUpdate || object.?data.orValue({}) != oldObject.?data.orValue({})"
    - name: isKubeProxy
      expression: variables.place == 'kube-system' && variables.name == 'kube-proxy'
    - name: mode
      expression: >-
        '(?m)^\\s*"?mode"?:\\s*["\']?' + params.?spec.?kubeProxy.?mode.orValue('unset').lowerAscii()
  validations:
    # Helm writes its record first, so a refused run changes nothing at all.
    - expression: >-
        !(variables.kind == 'secrets' && variables.isCilium && variables.changesData
        && variables.name.startsWith('sh.helm.release.v1.' + variables.release + '.v'))
        || (variables.isDelete && oldObject.metadata.?labels.?status.orValue('') != 'deployed')
        || (variables.valuesMap != '' && variables.user.startsWith('system:serviceaccount:'))
      message: Cilium's release is set in the ClusterNetwork, by spec.cilium.version and spec.cilium.values; the replacement of kube-proxy by spec.kubeProxy.enabled.
    - expression: >-
        !(variables.isDelete && variables.isGuarded
        && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].orValue('') == variables.release
        && oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') == variables.home)
      message: Cilium is set in the ClusterNetwork, by spec.cilium. Remove that section before you uninstall it.
    - expression: >-
        !(variables.isConfig && variables.isUpdate)
        || object.data[?'kube-proxy-replacement'] == oldObject.data[?'kube-proxy-replacement']
      message: kube-proxy-replacement is set in the ClusterNetwork, by spec.kubeProxy.enabled.
    - expression: >-
        !(variables.isConfig && variables.isUpdate)
        || ['kube-proxy-replacement-healthz-bind-address', 'enable-health-check-nodeport'].all(key, object.data[?key] == oldObject.data[?key])
      message: Cilium's health listeners are set in the ClusterNetwork, by spec.cilium.healthzBindAddress and spec.cilium.nodePortHealthCheck.
    - expression: "!(variables.isConfig && variables.changesData)"
      message: cilium-config is set in the ClusterNetwork, by spec.cilium.values; a single key by spec.cilium.values.extraConfig.
    - expression: >-
        !(variables.isWorkload && variables.kind == 'daemonsets')
        || object.spec.updateStrategy.type == oldObject.spec.updateStrategy.type
      message: The pace of Cilium's restarts is set in the ClusterNetwork, by spec.rollout.
    # `kubectl rollout restart` changes only an annotation, and is let through.
    - expression: >-
        !variables.isWorkload
        || (object.spec.template.spec == oldObject.spec.template.spec
        && object.spec.template.metadata.labels == oldObject.spec.template.metadata.labels
        && object.metadata.?annotations[?'reconvoy.dev/values'] == oldObject.metadata.?annotations[?'reconvoy.dev/values'])
      message: Cilium's pods are set in the ClusterNetwork, by spec.cilium.version, spec.cilium.values and spec.apiServer.
    - expression: >-
        !(variables.kind == 'configmaps' && variables.name == variables.valuesMap && variables.release != ''
        && variables.place == params.spec.cilium.configMap.?namespace.orValue('kube-system') && variables.changesData)
      message: These values are set in the ClusterNetwork, by spec.cilium.values.
    - expression: >-
        variables.kind != 'ciliumnodeconfigs' || !variables.isCilium
        || (variables.isUpdate && object.spec == oldObject.spec)
      message: This profile is part of a handover, which is set in the ClusterNetwork, by spec.kubeProxy.enabled.
    - expression: >-
        !(variables.isKubeProxy && variables.kind == 'daemonsets' && params.?status.?kubeProxySteered.orValue(false))
        || (variables.isDelete && oldObject.status.desiredNumberScheduled == 0)
        || (variables.isUpdate && object.spec.updateStrategy.type == oldObject.spec.updateStrategy.type
        && object.spec.template.spec.?affinity == oldObject.spec.template.spec.?affinity)
      message: Where kube-proxy runs is set in the ClusterNetwork, by spec.kubeProxy.enabled. Have kubeadm skip its phase addon/kube-proxy.
    - expression: >-
        !(variables.isKubeProxy && variables.kind == 'configmaps' && variables.isUpdate)
        || !oldObject.?data[?'config.conf'].orValue('').matches(variables.mode)
        || object.?data[?'config.conf'].orValue('').matches(variables.mode)
      message: kube-proxy's mode is set in the ClusterNetwork, by spec.kubeProxy.mode.
    - expression: >-
        variables.kind != 'nodes' || ['cilium-profile', 'kube-proxy', 'cleaning'].all(name,
        object.metadata.?labels[?('reconvoy.dev/' + name)] == oldObject.metadata.?labels[?('reconvoy.dev/' + name)])
      message: What routes this node's Services is set in the ClusterNetwork, by spec.kubeProxy.enabled and spec.rollout.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: reconvoy}
spec:
  policyName: reconvoy
  validationActions: [Deny]
  paramRef: {name: cluster, parameterNotFoundAction: Allow}

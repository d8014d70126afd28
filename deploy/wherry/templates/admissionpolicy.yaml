{{- $wanted := and .Values.lifecycles.import (dig "admissionPolicy" true (.Values.imports | default dict)) }}
{{- if and $wanted (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
# RBAC can only let the worker create and delete all pods and Secrets, or none.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wherry-transfer-pods
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, DELETE], resources: [pods, secrets]}
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [networkpolicies]}
  matchConditions:
    - name: by-the-worker
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:wherry-worker"
    - name: not-a-journal
      expression: request.namespace != "{{ .Release.Namespace }}" || request.resource.resource != "secrets"
    {{- if .Values.lifecycles.vino }}
    - name: not-a-vinos
      expression: '!(request.operation == "DELETE" ? oldObject : object).metadata.?labels["vino.airshipit.org/cr-name"].hasValue()'
    {{- end }}
  variables:
    - name: subject
      expression: 'request.operation == "DELETE" ? oldObject : object'
    - name: creates
      expression: 'request.operation == "CREATE" ? request.resource.resource : ""'
  validations:
    - expression: variables.subject.metadata.?labels["wherry.dev/transfer-pod"].hasValue()
      message: the worker may create and delete only transfer pods and their Secrets
    # Any other type may be one that Kubernetes fills with a token.
    - expression: variables.creates != "secrets" || object.type == "Opaque"
      message: a transfer pod's Secret must be Opaque
    - expression: >-
        variables.creates != "networkpolicies" || (
          object.spec.podSelector.?matchLabels["wherry.dev/conversion"].hasValue()
          && !has(object.spec.ingress) && !has(object.spec.egress))
      message: the worker's NetworkPolicy may only cut a conversion pod off
    - expression: >-
        variables.creates != "pods" || (
          !object.spec.?automountServiceAccountToken.orValue(true)
          && !object.spec.?hostNetwork.orValue(false)
          && !object.spec.?hostPID.orValue(false)
          && !object.spec.?hostIPC.orValue(false)
          && object.spec.?volumes.orValue([]).all(one, has(one.secret) || has(one.persistentVolumeClaim) || has(one.emptyDir) || has(one.image))
          && (object.spec.containers + object.spec.?initContainers.orValue([])).all(one,
            !one.?securityContext.?privileged.orValue(false)
            && one.?securityContext.?capabilities.?add.orValue([]).size() == 0))
      message: a transfer pod may have no token, no privilege and no access to its node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wherry-transfer-pods
spec:
  policyName: wherry-transfer-pods
  validationActions: [Deny]
{{- end }}

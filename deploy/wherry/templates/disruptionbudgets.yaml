{{- range $role := list "worker" "starter" }}
{{- $budget := (get $.Values $role).disruptionBudget | default dict }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wherry-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
spec:
  maxUnavailable: {{ dig "maxUnavailable" 1 $budget }}
  # A pod that cannot reach Temporal is not ready, and must not block a drain as well.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: wherry-{{ $role }}}
{{- end }}
{{- end }}

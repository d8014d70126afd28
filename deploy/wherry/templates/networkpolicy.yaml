{{- if .Values.networkPolicy.enabled }}
# Egress stays open: users name the hypervisors. The kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wherry
  namespace: {{ quote .Release.Namespace }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: wherry}
  policyTypes: [Ingress]
  ingress:
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with .Values.networkPolicy.diskClients }}
    - ports: [{port: 8080}]
      from: {{ toJson . }}
    {{- end }}
    {{- with .Values.networkPolicy.metricsClients }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}

{{- if .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: wherry
  namespace: {{ quote .Release.Namespace }}
spec:
  selector:
    matchLabels: {app: wherry-worker}
  podMetricsEndpoints: [{port: metrics}]
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: wherry
  namespace: {{ quote .Release.Namespace }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}

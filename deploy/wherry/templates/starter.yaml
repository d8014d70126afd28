apiVersion: apps/v1
kind: Deployment
metadata:
  name: wherry-starter
  namespace: {{ quote .Release.Namespace }}
spec:
  replicas: {{ .Values.starter.replicas }}
  selector:
    matchLabels: {app: wherry-starter}
  template:
    {{- include "wherry.pod" (list . "starter") | nindent 4 }}

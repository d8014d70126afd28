# A StatefulSet: exported disks must find their worker again, by its spool and at its address.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: wherry-worker
  namespace: {{ quote .Release.Namespace }}
spec:
  serviceName: wherry-worker
  replicas: {{ .Values.worker.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: wherry-worker}
  template:
    {{- include "wherry.pod" (list . "worker") | nindent 4 }}
  {{- if include "wherry.hasSpool" . }}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.worker.spool.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.worker.spool.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: wherry-worker
  namespace: {{ quote .Release.Namespace }}
spec:
  clusterIP: None
  # A download must not fail because Temporal is away.
  publishNotReadyAddresses: true
  selector: {app: wherry-worker}
  ports:
    - {name: disks, port: 8080}
    - {name: metrics, port: 9090}

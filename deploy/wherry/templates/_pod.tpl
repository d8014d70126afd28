{{/* `helm upgrade --reuse-values` brings no new defaults, so any newer value may be missing. */}}

{{- define "wherry.lifecycles" -}}
{{- $on := list -}}
{{- range $name, $enabled := .Values.lifecycles -}}
  {{- if $enabled }}{{ $on = append $on $name }}{{ end -}}
{{- end -}}
{{- required "turn on at least one of the lifecycles" (join "," $on) -}}
{{- end }}

{{- define "wherry.env" -}}
{{- $temporal := .Values.temporal -}}
{{- $tls := $temporal.tls -}}
TEMPORAL_ADDRESS: {{ required "set temporal.address to Temporal's HOST:PORT" $temporal.address | quote }}
TEMPORAL_NAMESPACE: {{ quote $temporal.namespace }}
{{- if or $tls.enabled $tls.caSecret $tls.clientSecret $tls.serverName $temporal.apiKeySecret }}
TEMPORAL_TLS: "true"
{{- end }}
{{- if $tls.caSecret }}
TEMPORAL_TLS_SERVER_CA_CERT_PATH: /etc/temporal/ca/ca.crt
{{- end }}
{{- if $tls.clientSecret }}
TEMPORAL_TLS_CLIENT_CERT_PATH: /etc/temporal/client/tls.crt
TEMPORAL_TLS_CLIENT_KEY_PATH: /etc/temporal/client/tls.key
{{- end }}
{{- with $tls.serverName }}
TEMPORAL_TLS_SERVER_NAME: {{ quote . }}
{{- end }}
WHERRY_KINDS: {{ include "wherry.lifecycles" . }}
WHERRY_SYSTEM_NAMESPACE: {{ quote .Release.Namespace }}
WHERRY_BIND: 0.0.0.0
WHERRY_HEALTH_PORT: "8081"
{{- end }}

{{- define "wherry.image" -}}
{{ required "set image.repository to your build of the Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "wherry.hasSpool" -}}
{{ if dig "enabled" true .Values.worker.spool }}true{{ end }}
{{- end }}

{{- define "wherry.workerEnv" -}}
{{- $imports := .Values.imports | default dict -}}
{{- $hasSpool := include "wherry.hasSpool" . -}}
{{- $scratch := .Values.worker.spool.scratch -}}
{{- if and (not $hasSpool) (eq ($imports.defaultTransfer | default "") "Image") -}}
  {{- fail "imports.defaultTransfer is Image, which needs worker.spool.enabled" -}}
{{- end -}}
WHERRY_DISK_URL: http://$(POD_NAME).wherry-worker.{{ .Release.Namespace }}.svc:8080
WHERRY_METRICS_PORT: "9090"
WHERRY_SPOOL_DIR: /var/lib/wherry/spool
{{- if not $hasSpool }}
WHERRY_SPOOL_LIMIT: {{ $scratch | default "0" }}B
{{- end }}
WHERRY_DEFAULT_TRANSFER: {{ $imports.defaultTransfer | default ($hasSpool | empty | ternary "Direct" "Image") }}
WHERRY_TRANSFER_IMAGE: {{ include "wherry.image" . | quote }}
WHERRY_TRANSFER_POD: {{ merge (dict "imagePullSecrets" (.Values.image.pullSecrets | default list)) ($imports.transferPod | default dict) | toJson | quote }}
{{- with dig "conversionPod" "image" "" $imports }}
WHERRY_CONVERSION_IMAGE: {{ quote . }}
{{- $options := dict }}
{{- range $name, $value := omit $imports.conversionPod "image" }}
  {{- if $value }}{{ $options = set $options $name $value }}{{ end }}
{{- end }}
WHERRY_CONVERSION_POD: {{ toJson $options | quote }}
{{- end }}
{{- end }}

{{/* The pod template of a role. Takes a list: the root context, and worker or starter. */}}
{{- define "wherry.pod" -}}
{{- $root := first . -}}
{{- $role := last . -}}
{{- $values := $root.Values -}}
{{- $own := get $values $role -}}
{{- $secrets := dict "ca" $values.temporal.tls.caSecret "client" $values.temporal.tls.clientSecret -}}
{{- $env := include "wherry.env" $root | fromYaml -}}
{{- if eq $role "worker" -}}
  {{- $env = include "wherry.workerEnv" $root | fromYaml | merge $env -}}
{{- end -}}
metadata:
  labels:
    app: wherry-{{ $role }}
    app.kubernetes.io/name: wherry
  {{- with $own.podAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  serviceAccountName: wherry-{{ $role }}
  # Or a Service named wherry-disk would set WHERRY_DISK_PORT.
  enableServiceLinks: false
  terminationGracePeriodSeconds: 60
  securityContext: {{ toJson $values.podSecurityContext }}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  {{- with $own.affinity }}
  affinity: {{ toJson . }}
  {{- end }}
  {{- with $own.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  containers:
    - name: {{ $role }}
      image: {{ include "wherry.image" $root }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: [{{ $role }}]
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        {{- with $values.temporal.apiKeySecret }}
        - name: TEMPORAL_API_KEY
          valueFrom: {secretKeyRef: {name: {{ quote . }}, key: apiKey}}
        {{- end }}
        {{- range $name, $value := mergeOverwrite $env $values.env }}
        - name: {{ $name }}
          value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
        {{- end }}
      ports:
        - {name: health, containerPort: 8081}
        {{- if eq $role "worker" }}
        - {name: disks, containerPort: 8080}
        - {name: metrics, containerPort: 9090}
        {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: health}
        periodSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: {path: /healthz, port: health}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: health}
        timeoutSeconds: 5
      resources: {{ toJson $own.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if eq $role "worker" }}
        - {name: spool, mountPath: /var/lib/wherry}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - {name: temporal-{{ $name }}, mountPath: /etc/temporal/{{ $name }}, readOnly: true}
        {{- end }}
        {{- end }}
        {{- range $own.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if and (eq $role "worker") (not (include "wherry.hasSpool" $root)) }}
    - {name: spool, emptyDir: {}}
    {{- end }}
    {{- range $own.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
    {{- range $name, $secret := $secrets }}
    {{- if $secret }}
    - {name: temporal-{{ $name }}, secret: {secretName: {{ quote $secret }}}}
    {{- end }}
    {{- end }}
{{- end }}

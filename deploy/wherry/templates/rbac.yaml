{{- /* rbac.yaml is the output of `wherry rbac --policy`; `make chart` renews it. */ -}}
{{- $on := include "wherry.lifecycles" . | splitList "," }}
{{- if dig "jobs" false (.Values.imports | default dict) }}{{ $on = append $on "import-jobs" }}{{ end }}
{{- $admits := and .Values.lifecycles.import (dig "admissionPolicy" true (.Values.imports | default dict)) }}
{{- if and $admits (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}{{ $on = append $on "import-namespaces" }}{{ end }}
{{- range .Files.Get "rbac.yaml" | replace "wherry-system" (quote .Release.Namespace) | splitList "\n---\n" }}
{{- $lifecycle := fromYaml . | dig "metadata" "labels" "wherry.dev/lifecycle" "" }}
{{- if or (not $lifecycle) (has $lifecycle $on) }}
---
{{ . }}
{{- end }}
{{- end }}

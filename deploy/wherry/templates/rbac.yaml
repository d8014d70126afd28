{{- /* rbac.yaml is the output of `wherry rbac`; `make chart` renews it. */ -}}
{{- $on := include "wherry.lifecycles" . | splitList "," }}
{{- range .Files.Get "rbac.yaml" | replace "wherry-system" (quote .Release.Namespace) | splitList "\n---\n" }}
{{- $lifecycle := fromYaml . | dig "metadata" "labels" "wherry.dev/lifecycle" "" }}
{{- if or (not $lifecycle) (has $lifecycle $on) }}
---
{{ . }}
{{- end }}
{{- end }}

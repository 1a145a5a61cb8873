{{- /* The CRDs are templates, because Helm never upgrades a crds/ folder. They are kept on uninstall, because deleting a CRD deletes its objects. */}}
{{- if .Values.crds.install }}
{{- $served := dict "app.terraform.io" .Values.workspaces.enabled "runwarden.io" .Values.stacks.enabled }}
{{- range regexSplit "(?m)^---$" (.Files.Get "files/crds.yaml") -1 }}
{{- $crd := fromYaml . }}
{{- if get $served (dig "spec" "group" "" $crd) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (include "runwarden.keep" $ | fromYaml))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Templates, not a crds/ folder: Helm never upgrades those. Deleting a CRD deletes its objects, so they are kept. */}}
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

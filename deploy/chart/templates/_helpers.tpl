{{- define "runwarden.name" -}}
{{ ternary .Release.Name (printf "%s-runwarden" .Release.Name) (contains "runwarden" .Release.Name) | trunc 46 | trimSuffix "-" }}
{{- end }}

{{/* The name of cluster-scoped objects. It includes the namespace, so that releases of one name in two namespaces do not collide. */}}
{{- define "runwarden.clusterName" -}}
{{ include "runwarden.name" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "runwarden.labels" -}}
app.kubernetes.io/name: runwarden
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "runwarden.metadata" -}}
name: {{ include "runwarden.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "runwarden.labels" . | nindent 2 }}
{{- end }}

{{- define "runwarden.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The provider cache's URL, if there is one. Values that are reused from an older release have no `providerCache`. */}}
{{- define "runwarden.providerCache" -}}
{{- if and .Values.stacks.enabled (.Values.providerCache).enabled -}}
http://{{ include "runwarden.name" . }}-provider-cache.{{ .Release.Namespace }}.svc:8080
{{- end }}
{{- end }}

{{/* The name of the admission policy for Approvals, unless they are off. Values that are reused from an older release have no `approvals`. */}}
{{- define "runwarden.approvalPolicy" -}}
{{- if dig "enabled" true (.Values.approvals | default dict) -}}
{{ include "runwarden.name" . }}-approvals.{{ .Release.Namespace }}
{{- end }}
{{- end }}

{{/* Annotations that stop Helm and Argo CD from deleting an object. */}}
{{- define "runwarden.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{/* The namespace that holds a tenant's default state. */}}
{{- define "runwarden.stateNamespace" -}}
{{- if gt (len .) 46 }}
{{- fail (printf "namespaces: %s is too long to serve Stacks by name; use at most 46 characters, serve all namespaces, or set stacks.enabled=false" .) }}
{{- end -}}
runwarden-state-{{ . }}
{{- end }}

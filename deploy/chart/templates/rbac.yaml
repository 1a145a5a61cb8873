apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "runwarden.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- include "runwarden.grant" (list $ "" "cluster" (include "runwarden.clusterRules" $)) }}
{{- include "runwarden.grant" (list $ .Release.Namespace "own" (include "runwarden.ownRules" $)) }}
{{- $rules := include "runwarden.tenantRules" $ }}
{{- range ternary (list) .Values.namespaces .Values.rbac.clusterWide }}
{{- include "runwarden.grant" (list $ . "tenant" $rules) }}
{{- if $.Values.stacks.enabled }}
{{- include "runwarden.grant" (list $ (include "runwarden.stateNamespace" .) "tenant" $rules) }}
{{- end }}
{{- else }}
{{- include "runwarden.grant" (list $ "" "tenant" $rules) }}
{{- end }}
{{- range .Values.stacks.fluxNamespaces }}
{{- include "runwarden.grant" (list $ . "flux" (include "runwarden.fluxRules" $)) }}
{{- end }}
{{- if .Values.rbac.aggregateToEdit }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "runwarden.clusterName" . }}:edit
  labels:
    {{- include "runwarden.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  {{- include "runwarden.writeRules" (list .) | trim | nindent 2 }}
{{- end }}

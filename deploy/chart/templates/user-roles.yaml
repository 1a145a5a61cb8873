{{- /* Roles for people. Nothing binds them: an administrator does, in a namespace or in all. */}}
{{- define "runwarden.viewerRules" -}}
- apiGroups: [app.terraform.io]
  resources: [workspaces, projects, modules, agentpools, agenttokens, runscollectors]
  verbs: [get, list, watch]
- apiGroups: [runwarden.io]
  resources: [stacks, runs, approvals]
  verbs: [get, list, watch]
# Policies, decisions and the summaries of plans are ConfigMaps.
- apiGroups: [""]
  resources: [configmaps, events]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- end }}

{{- define "runwarden.approverRules" -}}
{{ include "runwarden.viewerRules" . }}
- apiGroups: [runwarden.io]
  resources: [approvals]
  verbs: [create]
# Only the admission policy for Approvals knows this verb.
- apiGroups: [runwarden.io]
  resources: [stacks]
  verbs: [approve]
- apiGroups: [app.terraform.io]
  resources: [workspaces, modules]
  verbs: [approve]
{{- end }}

{{- /* An AgentPool runs any Pod that it is given, so it is for those who may make Pods anyway. */}}
{{- define "runwarden.editorRules" -}}
{{ include "runwarden.viewerRules" . }}
{{ include "runwarden.writeRules" (list . "AgentPool") | trim }}
{{- end }}

{{- range $role := list "viewer" "approver" "editor" }}
{{- $name := printf "%s-%s" $.Release.Name $role }}
{{- /* A person, or a release of the same name in another namespace, may have made the role already. */}}
{{- $found := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $name }}
{{- if or (not $found) (eq (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found) $.Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
rules:
  {{- include (printf "runwarden.%sRules" $role) $ | nindent 2 }}
{{- end }}
{{- end }}

{{/* The operator's RBAC rules in a namespace that it serves. */}}
{{- define "runwarden.tenantRules" -}}
# Inputs, outputs, policies, decision records and the copies that deletion needs.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
# Deleted objects' decisions take no room under a quota, and a Job's Pod must keep to one.
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list]
{{- if include "runwarden.approvalPolicy" . }}
# `create` is for a dry run in a false name. The operator may approve nothing, so it can make no Approval.
- apiGroups: [runwarden.io]
  resources: [approvals]
  verbs: [list, watch, create, delete]
{{- end }}
{{- if .Values.workspaces.enabled }}
- apiGroups: [app.terraform.io]
  resources: [workspaces]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [app.terraform.io]
  resources: [workspaces/status]
  verbs: [patch]
- apiGroups: [app.terraform.io]
  resources: [workspaces/finalizers]
  verbs: [update]
{{- else }}
# Objects of a kind that is not served may still need their kept copies.
- apiGroups: [app.terraform.io]
  resources: [workspaces]
  verbs: [list]
{{- end }}
{{- range include "runwarden.hcpKinds" . | fromYamlArray }}
{{- if .mode }}
- apiGroups: [app.terraform.io]
  resources: [{{ .resource }}]
  verbs: [get, list, watch, patch]
- apiGroups: [app.terraform.io]
  resources: [{{ .resource }}/status]
  verbs: [patch]
{{- if has .kind (list "Module" "AgentPool" "AgentToken") }}
- apiGroups: [app.terraform.io]
  resources: [{{ .resource }}/finalizers]
  verbs: [update]
{{- end }}
{{- if eq .kind "AgentPool" }}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
# The Pods of busy agents are marked, so that scaling down takes the idle ones.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, patch]
{{- end }}
{{- else }}
# Objects of a kind that is not served may still need their kept copies.
- apiGroups: [app.terraform.io]
  resources: [{{ .resource }}]
  verbs: [list]
{{- end }}
{{- end }}
{{- if .Values.stacks.enabled }}
- apiGroups: [runwarden.io]
  resources: [stacks]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [runwarden.io]
  resources: [stacks/status]
  verbs: [patch]
- apiGroups: [runwarden.io]
  resources: [stacks/finalizers]
  verbs: [update]
- apiGroups: [runwarden.io]
  resources: [runs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [runwarden.io]
  resources: [runs/status]
  verbs: [update]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
# What a Job's Pod must keep to, and why one was refused.
- apiGroups: [""]
  resources: [limitranges, events]
  verbs: [list]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, list, create, delete]
# Each Job has service accounts of its own, which outlast the deletion of its Pod's.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  verbs: [create]
# Each runner's rights. Without `escalate` or `bind`, the operator can grant only what it has.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [list, create, delete]
{{ include "runwarden.fluxRules" . }}
# The locks of states that have yet to be migrated.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, update, delete]
{{- else }}
# Objects of a kind that is not served may still need their kept copies.
- apiGroups: [runwarden.io]
  resources: [stacks]
  verbs: [list]
{{- end }}
{{- end }}

{{/* A Role and its binding to the operator: (list $ namespace suffix rules). Without a namespace, a ClusterRole. */}}
{{- define "runwarden.grant" }}
{{- $ := index . 0 }}
{{- $namespace := index . 1 }}
{{- $name := printf "%s:%s" (include "runwarden.clusterName" $) (index . 2) }}
{{- $rules := index . 3 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- range $binding := list false true }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ if $binding }}Binding{{ end }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
{{- if $binding }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "runwarden.name" $ }}, namespace: {{ quote $.Release.Namespace }}}
{{- else }}
rules:
  {{- $rules | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* The operator's cluster-scoped RBAC rules. */}}
{{- define "runwarden.clusterRules" -}}
# Nothing destructive runs while a CRD is being deleted.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    - stacks.runwarden.io
    - runs.runwarden.io
    - workspaces.app.terraform.io
    {{- range include "runwarden.hcpKinds" . | fromYamlArray }}
    - {{ .resource }}.app.terraform.io
    {{- end }}
  verbs: [get]
# HashiCorp's operator holds this Lease, in a namespace of its own choosing.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [hashicorp-hcp-terraform-operator]
  verbs: [list]
{{- with include "runwarden.approvalPolicy" . }}
# An Approval counts only while these are as they were when it was made.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [{{ . }}]
  verbs: [get, list, watch]
{{- end }}
# Policies select by a namespace's labels, and kube-system's UID names the installation.
- apiGroups: [""]
  resources: [namespaces]
{{- if .Values.namespaces }}
  resourceNames:
    - kube-system
    {{- range .Values.namespaces }}
    - {{ quote . }}
    {{- if $.Values.stacks.enabled }}
    - {{ include "runwarden.stateNamespace" . }}
    {{- end }}
    {{- end }}
  verbs: [get]
{{- else }}
  verbs: [get, list, watch{{ if .Values.stacks.enabled }}, create, delete{{ end }}]
{{- end }}
{{- if .Values.stacks.enabled }}
# A Pod on an unreachable node is not known to be dead.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
{{- end }}
{{- end }}

{{/* The operator's RBAC rules in its own namespace. */}}
{{- define "runwarden.ownRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
# Platform policies, each with an annotation that says whether it loaded, and the claims on state namespaces.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, patch]
# The stored artifacts of platform policies.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- if include "runwarden.approvalPolicy" . }}
# A dry run proves that the admission policy is in force.
- apiGroups: [runwarden.io]
  resources: [approvals]
  verbs: [create]
{{- end }}
{{- if dig "enabled" true (.Values.channels | default dict) }}
# The platform's channels.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
{{- end }}
{{- $pullSecrets := (.Values.policyArtifacts).pullSecrets | default list }}
{{- range .Values.policies }}
{{- $pullSecrets = append $pullSecrets .pullSecret }}
{{- end }}
{{- with $pullSecrets | compact | uniq }}
# The Secrets that platform policies are pulled with.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get]
{{- end }}
{{- if regexMatch "[1-9]" ((.Values.decisions).retention | default "7d") }}
# The decisions of deleted objects.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, create, update, delete]
{{- end }}
{{- with and .Values.stacks.enabled (.Values.jobs).copyPullSecrets (include "runwarden.jobPullSecrets" .) }}
# The pull Secrets that Jobs get a copy of.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ splitList " " . | toJson }}
  verbs: [get]
{{- end }}
{{- end }}

{{/* What a person needs to manage objects of the enabled kinds: (list $ kindsToLeaveOut...). */}}
{{- define "runwarden.writeRules" -}}
{{- $leftOut := rest . }}
{{- with first . }}
{{- if .Values.workspaces.enabled }}
- apiGroups: [app.terraform.io]
  resources: [workspaces]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
{{- range include "runwarden.hcpKinds" . | fromYamlArray }}
{{- if and .ours (not (has .kind $leftOut)) }}
- apiGroups: [app.terraform.io]
  resources: [{{ .resource }}]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
{{- end }}
{{- if .Values.stacks.enabled }}
- apiGroups: [runwarden.io]
  resources: [stacks, runs]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
{{- end }}
{{- end }}

{{/* The operator's RBAC rules in a namespace whose Flux sources Stacks may use. */}}
{{- define "runwarden.fluxRules" -}}
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories, ocirepositories, buckets]
  verbs: [get, list, watch]
{{- end }}

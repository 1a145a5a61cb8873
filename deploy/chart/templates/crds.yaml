{{- /* The CRDs are templates, because Helm never upgrades a crds/ folder. They are kept on uninstall, because deleting a CRD deletes its objects. */}}
{{- if .Values.crds.install }}
{{- /* Releases that serve different kinds share the Approval CRD, which stays with the first to install it. */}}
{{- $approvals := include "runwarden.approvalPolicy" . }}
{{- with and $approvals (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "approvals.runwarden.io") }}
{{- $by := .metadata.annotations | default dict }}
{{- $approvals = and (has (get $by "meta.helm.sh/release-name") (list "" $.Release.Name)) (has (get $by "meta.helm.sh/release-namespace") (list "" $.Release.Namespace)) }}
{{- end }}
{{- $served := dict "Workspace" .Values.workspaces.enabled "Stack" .Values.stacks.enabled "Run" .Values.stacks.enabled "Approval" $approvals }}
{{- range include "runwarden.hcpKinds" . | fromYamlArray }}
{{- $_ := set $served .kind .install }}
{{- end }}
{{- range regexSplit "(?m)^---$" (.Files.Get "files/crds.yaml") -1 }}
{{- $crd := fromYaml . }}
{{- if get $served (dig "spec" "names" "kind" "" $crd) }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (include "runwarden.keep" $ | fromYaml))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}

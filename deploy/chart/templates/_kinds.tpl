{{/*
HashiCorp's kinds other than Workspace, as a YAML list. Each has:

- `mode`: "true", "auto" (the operator looks for HashiCorp's operator first) or nothing;
- `ours`: whether the kind is this release's to offer to tenants;
- `install`: whether its CRD is this release's to write.

Values that are reused from an older release have no entry for these kinds.
*/}}
{{- define "runwarden.hcpKinds" -}}
{{- if not (hasKey . "hcpKinds") }}
{{- $kinds := list }}
{{- range $key := list "projects" "modules" "agentPools" "agentTokens" "runsCollectors" }}
{{- $values := get $.Values $key | default dict }}
{{- $kind := title (trimSuffix "s" $key) }}
{{- $kinds = append $kinds (dict "kind" $kind "name" (lower $kind) "resource" (lower $key) "flag" (kebabcase $kind) "syncPeriod" $values.syncPeriod "enabled" (dig "enabled" "auto" $values | toString)) }}
{{- end }}

{{- /* Helm can read the cluster. Argo CD knows only which kinds it has, and `helm template` nothing. */}}
{{- $reads := not (empty (lookup "v1" "Namespace" "" "kube-system")) }}
{{- $free := and (.Capabilities.APIVersions.Has "apps/v1/Deployment") (not .Values.workspaces.besideHcpOperator) }}
{{- range $kinds }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (printf "%s.app.terraform.io" .resource) }}
{{- $by := dig "metadata" "annotations" dict $crd }}
{{- $_ := set . "exists" (not (empty $crd)) }}
{{- if $crd }}
{{- $hasOurStatus := dig "schema" "openAPIV3Schema" "properties" "status" "properties" "kept" "" (first $crd.spec.versions) }}
{{- /* Helm's annotations stay when HashiCorp's CRD is applied over ours. */}}
{{- $_ := set . "released" (and (not (empty $hasOurStatus)) (eq (get $by "meta.helm.sh/release-name") $.Release.Name) (eq (get $by "meta.helm.sh/release-namespace") $.Release.Namespace)) }}
{{- $free = and $free $hasOurStatus (not (hasKey $by "controller-gen.kubebuilder.io/version")) }}
{{- else if ne .kind "Project" }}
{{- $free = and $free (not ($.Capabilities.APIVersions.Has (printf "app.terraform.io/v1alpha2/%s" .kind))) }}
{{- end }}
{{- end }}

{{- range $kinds }}
{{- $auto := and (eq .enabled "auto") $.Values.workspaces.enabled }}
{{- /* Without reading, a CRD of ours could not be told from HashiCorp's at the next upgrade. The other four tell for Project. */}}
{{- $ours := or (eq .enabled "true") (and $auto (or .released (and $free (or $reads (eq .kind "Project"))))) }}
{{- $_ := set . "ours" $ours }}
{{- $_ := set . "install" (and $ours (or (eq .enabled "true") .released (not .exists))) }}
{{- $_ := set . "mode" (ternary .enabled "" (or $ours (and $auto (eq .kind "Project")))) }}
{{- end }}
{{- $_ := set . "hcpKinds" $kinds }}
{{- end }}
{{- toYaml .hcpKinds }}
{{- end }}

{{/* The names of those kinds that have this mode, with commas: (list $ mode). */}}
{{- define "runwarden.hcpKindsIn" -}}
{{- $names := list }}
{{- range include "runwarden.hcpKinds" (first .) | fromYamlArray }}
{{- if eq .mode (last $) }}{{ $names = append $names .name }}{{ end }}
{{- end }}
{{- join "," $names }}
{{- end }}

{{/* The kinds that are served whatever else is in the cluster. */}}
{{- define "runwarden.kinds" -}}
{{- $kinds := list (ternary "workspace" "" .Values.workspaces.enabled) (ternary "stack" "" .Values.stacks.enabled) (include "runwarden.hcpKindsIn" (list . "true")) }}
{{- required "set workspaces.enabled, stacks.enabled or that of another kind to true: there is nothing to serve" (join "," (compact $kinds)) }}
{{- end }}

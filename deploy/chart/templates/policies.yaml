{{- range $name, $policy := .Values.policies }}
{{- if ne (list $policy.builtin $policy.rego $policy.module $policy.artifact | compact | len) 1 }}
{{- fail (printf "policies.%s needs exactly one of `builtin`, `rego`, `artifact` and `module` (--set-file policies.%s.module=policy.wasm)" $name $name) }}
{{- end }}
{{- with $.Values.policyArtifacts }}
{{- if and .keys (not (or $policy.builtin $policy.artifact (has $.Release.Namespace .unsignedNamespaces))) }}
{{- fail (printf "policyArtifacts.keys demands signatures, and the code of policies.%s has none: push it and name it with `artifact`, or add %s to policyArtifacts.unsignedNamespaces" $name $.Release.Namespace) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
    runwarden.io/policy: {{ ternary "candidate" "true" (not (empty $policy.candidate)) | quote }}
  {{- with $policy.rollout }}
  {{- $other := .candidate | default .previous }}
  {{- if or $policy.candidate (not (get $.Values.policies $other | default dict).candidate) }}
  {{- fail (printf "policies.%s.rollout must be on a policy, and name an entry of `policies` that has `candidate: true`" $name) }}
  {{- end }}
  annotations:
    runwarden.io/rollout: {{ toJson . | quote }}
  {{- end }}
data:
  policy.yaml: |
    {{- omit $policy "module" "rego" "candidate" "rollout" | toYaml | nindent 4 }}
{{- with $policy.rego }}
{{- $files := ternary (dict "policy.rego" .) . (kindIs "string" .) }}
{{- if not (regexMatch "(?m)^\\W*package\\s" (values $files | join "\n")) }}
{{- fail (printf "policies.%s.rego has no `package`. Give the text itself, or a file with --set-file policies.%s.rego=policy.rego" $name $name) }}
{{- end }}
  {{- toYaml $files | nindent 2 }}
{{- end }}
{{- with $policy.module }}
{{- /* In base64, a module starts with AGFzbQ and a gzip file with H4sI. */}}
{{- $encoded := ternary (nospace .) (b64enc .) (regexMatch "^(AGFzbQ|H4sI)" .) }}
{{- if or (not (regexMatch "^(AGFzbQ|H4sI)" $encoded)) (contains "\ufffd\ufffd" .) }}
{{- fail (printf "policies.%s.module is not a WebAssembly module. Give the file with --set-file, on every upgrade: Helm's stored values do not keep binary data whole" $name) }}
{{- end }}
binaryData:
  policy.wasm{{ if hasPrefix "H4sI" $encoded }}.gz{{ end }}: {{ $encoded }}
{{- end }}
{{- end }}
{{- /* These come after the policies, so that a renamed policy is in force before its old name is retired. */}}
{{- range .Values.retiredPolicies }}
{{- if hasKey $.Values.policies . }}
{{- fail (printf "%s is in both policies and retiredPolicies; take it out of one" .) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote . }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
    runwarden.io/policy: retired
{{- end }}

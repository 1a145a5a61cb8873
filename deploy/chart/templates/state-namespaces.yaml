{{- /* An operator that serves all namespaces creates the state namespaces itself. One that serves a list of namespaces has no right to, so the chart does. */}}
{{- if .Values.stacks.enabled }}
{{- range .Values.namespaces }}
{{- $name := include "runwarden.stateNamespace" . }}
{{- $claim := dig "data" "claim" (printf "%s/%s" $.Release.Namespace . | sha256sum) (lookup "v1" "ConfigMap" $.Release.Namespace $name) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels:
    runwarden.io/state-for: {{ quote . }}
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    runwarden.io/claim: {{ quote $claim }}
    {{- include "runwarden.keep" $ | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  annotations:
    {{- include "runwarden.keep" $ | nindent 4 }}
data:
  claim: {{ quote $claim }}
{{- end }}
{{- end }}

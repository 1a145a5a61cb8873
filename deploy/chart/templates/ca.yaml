{{- with .Values.customCA }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "runwarden.name" $ }}-ca
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
data:
  ca.pem: {{ quote . }}
{{- end }}

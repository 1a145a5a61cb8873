{{- /* Any replica takes a delivery, and passes it on to those that lead. */}}
{{- if (.Values.webhooks).secret }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "runwarden.name" . }}-webhooks
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "runwarden.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "runwarden.labels" . | nindent 4 }}
  ports:
    - {name: webhooks, port: 80, targetPort: webhooks}
{{- end }}

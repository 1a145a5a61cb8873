apiVersion: v1
kind: Service
metadata:
  {{- include "runwarden.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "runwarden.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8081}
{{- $metadata := merge (include "runwarden.metadata" . | fromYaml) (dict "labels" .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "runwarden.labels" . | nindent 6 }}
  endpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_runwarden_io_shard], targetLabel: shard}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" (printf "%s-dashboard" $metadata.name) "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  runwarden.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}

{{- range $shard := .Values.shards | default (list (dict)) }}
{{- $name := list (include "runwarden.name" $) $shard.name | compact | join "-" }}
{{- $labels := printf "%s\nrunwarden.io/shard: %q" (include "runwarden.labels" $) ($shard.name | default "all") }}
{{- $auto := include "runwarden.hcpKindsIn" (list $ "auto") }}
{{- with $.Values }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $labels) .podLabels | toYaml | nindent 8 }}
      {{- with merge (ternary (dict) (dict "runwarden.io/ca-digest" (sha256sum .customCA)) (empty .customCA)) .podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "runwarden.name" $ }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "runwarden.image" $ | quote }}
          imagePullPolicy: {{ .image.pullPolicy }}
          args:
            - operator
            - --kinds={{ include "runwarden.kinds" $ }}
            {{- with $auto }}
            - --auto-kinds={{ . }}
            {{- end }}
            {{- range .namespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --policy-namespace={{ $.Release.Namespace }}
            {{- with include "runwarden.approvalPolicy" $ }}
            - --approval-policy={{ . }}
            {{- end }}
            {{- with $shard.selector }}
            - {{ printf "--selector=%s" . | quote }}
            {{- end }}
            {{- with .installationId }}
            - --installation-id={{ . }}
            {{- end }}
            - --leader-elect
            - --lease-name={{ $name }}
            {{- with (.decisions).retention }}
            - --decision-retention={{ . }}
            {{- end }}
            {{- with (.decisions).maxDeletedRecords }}
            - --max-deleted-records={{ int . }}
            {{- end }}
            - --http-addr=0.0.0.0:8081
            {{- with .log.level }}
            - {{ printf "--log-level=%s" . | quote }}
            {{- end }}
            - --log-format={{ .log.format }}
            {{- with .otlpEndpoint }}
            - --otlp-endpoint={{ . }}
            {{- end }}
            {{- if or .workspaces.enabled (include "runwarden.hcpKindsIn" (list $ "true")) }}
            {{- with .workspaces.address }}
            - --tfe-address={{ . }}
            {{- end }}
            - --poll-interval={{ .workspaces.pollInterval }}
            - --workspace-sync-period={{ .workspaces.syncPeriod }}
            {{- range include "runwarden.hcpKinds" $ | fromYamlArray }}
            {{- if and .mode .syncPeriod }}
            - --{{ .flag }}-sync-period={{ .syncPeriod }}
            {{- end }}
            {{- end }}
            {{- if .workspaces.besideHcpOperator }}
            - --beside-hcp-operator
            {{- end }}
            {{- end }}
            {{- if .stacks.enabled }}
            - --runner-image={{ include "runwarden.image" $ }}
            - --max-jobs={{ int .stacks.maxJobs }}
            {{- with .stacks.fluxNamespaces }}
            - --flux-namespaces={{ join "," . }}
            {{- end }}
            {{- with include "runwarden.jobFlags" $ | trim }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- end }}
            {{- with include "runwarden.providerCache" $ }}
            - --provider-cache={{ . }}
            {{- end }}
            {{- if not (dig "enabled" true (.channels | default dict)) }}
            - --channels=false
            {{- end }}
            {{- with (.channels).allowedHosts }}
            - {{ printf "--channel-host=%s" (join "," .) | quote }}
            {{- end }}
            {{- if and .stacks.enabled .pullRequests }}
            - {{ printf "--forge-host=%s" (join "," .pullRequests.allowedHosts) | trimSuffix "=" | quote }}
            {{- end }}
            {{- if (.webhooks).secret }}
            - --webhook-addr=0.0.0.0:8082
            - --webhook-key-file=/etc/runwarden/webhooks/key
            {{- end }}
            {{- with .policyArtifacts }}
            {{- range .registries }}
            - {{ printf "--policy-registry=%s" . | quote }}
            {{- end }}
            {{- range .plainHttp }}
            - {{ printf "--policy-plain-http=%s" . | quote }}
            {{- end }}
            {{- range .keys }}
            - {{ printf "--policy-key=%s" . | quote }}
            {{- end }}
            {{- with and .keys .unsignedNamespaces }}
            - --policy-unsigned-namespace={{ join "," . }}
            {{- end }}
            {{- with .retention }}
            - --policy-artifact-retention={{ . }}
            {{- end }}
            {{- end }}
            {{- range .extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- $ca := list (dict "name" "SSL_CERT_DIR" "value" "/etc/ssl/certs:/etc/runwarden/ca") }}
          {{- with concat (ternary (list) $ca (empty .customCA)) .extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8081}
            {{- if (.webhooks).secret }}
            - {name: webhooks, containerPort: 8082}
            {{- end }}
          # The operator answers once it has reached the API server, which can take long on a busy node.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- $volumes := list }}
      {{- if .customCA }}
      {{- $volumes = append $volumes (dict "name" "ca" "configMap" (dict "name" (printf "%s-ca" (include "runwarden.name" $)))) }}
      {{- end }}
      {{- with (.webhooks).secret }}
      {{- $volumes = append $volumes (dict "name" "webhooks" "secret" (dict "secretName" . "optional" true)) }}
      {{- end }}
      {{- with $volumes }}
          volumeMounts:
            {{- range . }}
            - {name: {{ .name }}, mountPath: /etc/runwarden/{{ .name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $labels | nindent 14 }}
      {{- range $key, $value := pick . "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
{{- end }}
{{- end }}

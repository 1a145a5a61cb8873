image:
  # Build the image with `./dev image --push`, where your nodes can pull it. See docs/start/install.md.
  repository: runwarden
  # Default: the chart's appVersion. A digest, if given, is used in its place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# Jobs name these too, because each runs this image. See jobs.copyPullSecrets.
imagePullSecrets: []

# The namespaces to serve. Empty means all. With a list, the operator gets rights only in those.
namespaces: []

# Marks the HCP workspaces and projects that this installation creates. Default: the UID of kube-system.
installationId: ""

workspaces:
  enabled: true
  # Terraform Enterprise's URL. Default: HCP Terraform.
  address: ""
  # How often to look for changed workspaces and runs. A very large organization is polled less often.
  pollInterval: 10s
  # How often to check what a poll cannot see, such as variables and team access.
  syncPeriod: 5m
  # Serve only the objects that were handed over from HashiCorp's operator, which keeps running.
  besideHcpOperator: false

# These five use the address, pollInterval and besideHcpOperator under `workspaces`. `enabled` is true,
# false or auto. `auto` serves the kind if Workspaces are enabled and the cluster has no trace of
# HashiCorp's operator, and never takes over a CRD that something else installed. For all but Projects,
# `auto` needs Helm to read the cluster: under Argo CD or `helm template`, say true.
# Each kind's page in docs/reference says what its syncPeriod repeats.
projects:
  enabled: auto
  syncPeriod: 5m
modules:
  enabled: auto
  syncPeriod: 5m
agentPools:
  enabled: auto
  syncPeriod: 30s
agentTokens:
  enabled: auto
  syncPeriod: 15m
runsCollectors:
  enabled: auto
  syncPeriod: 15s

stacks:
  enabled: true
  # How many Jobs may run at once, across all Stacks.
  maxJobs: 20
  # Namespaces whose Flux sources any Stack may use, and so read, such as [flux-system].
  fluxNamespaces: []

# Defaults for the Jobs of Stacks: any field of a Stack's `pod`, which overrides them, and the last three
# values here. A new variable, volume or identity starts a run. See docs/guides/jobs.md.
jobs:
  # Default: requests of 250m of CPU, 1Gi of memory and 2Gi of ephemeral-storage, and limits only in a
  # namespace that demands them. Each amount gives way to the namespace's LimitRanges and ResourceQuotas.
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  labels: {}
  annotations: {}
  # Added to the imagePullSecrets above. Each must exist in the Job's namespace, unless it is copied.
  imagePullSecrets: []
  # Copy the pull Secrets from this release's namespace to a Job's while it runs. Tenants can read the copies.
  copyPullSecrets: false
  # Variables for every engine, by name. Engines also get the proxy variables of extraEnv, unless these replace them.
  env: {}
  # Give engines that proxy even if its URL holds a password. Tenants can then read it.
  shareProxyPassword: false

# Downloads each OpenTofu or Terraform provider once for all Stacks. See docs/guides/provider-cache.md.
providerCache:
  enabled: false
  # The only registries whose packages it keeps.
  registries: [registry.opentofu.org, registry.terraform.io]
  # How much of its node's disk the packages may take, in Mi or Gi.
  size: 4Gi
  # Merged over requests of 50m, 64Mi and that much disk, and a memory limit of 256Mi.
  resources: {}

# Platform policies, by name. Each takes the keys of policy.yaml and, unless it is a builtin or an artifact, one of:
# - `rego`: the text of one file, or a map from the names of Rego and data files to their texts
# - `module`: a .wasm or .wasm.gz file given with --set-file, or the same in base64
policies: {}
#  protect:
#    builtin: deletion-protection
#  no-public-buckets:        # Or: --set-file policies.no-public-buckets.rego=policy.rego
#    rego: |
#      package main
#      deny contains "a bucket is public" if input.resource_changes[_].change.after.acl == "public-read"
#  patient-retry:            # --set-file policies.patient-retry.module=policy.wasm
#    steps: [retry]
#    settings: {limit: 5, delay: 30s}
#    namespaceSelector: {matchLabels: {tier: production}}
#    rollout: {candidate: patient-retry-v2, stage: canary, namespaces: [staging]}
#  patient-retry-v2:         # A second version, which answers only while a rollout names it.
#    candidate: true
#    steps: [retry]

# The names of platform policies that you have removed or renamed on purpose. Until a name is listed
# here, the objects that its policy guarded wait for a person before they apply or destroy anything.
retiredPolicies: []

# Policies that are pulled from OCI registries. See docs/guides/policy-registries.md.
policyArtifacts:
  # The only registries, or paths in them, that policies may name. Empty means any.
  registries: []
  # Hosts, each with its port, that may be spoken to without TLS. For a private CA, set customCA.
  plainHttp: []
  # cosign's public keys, by any name: --set-file policyArtifacts.keys.release=cosign.pub. With one or more,
  # the operator runs only stock policies and artifacts that one of them has signed.
  keys: {}
  # Namespaces whose policies need no signature.
  unsignedNamespaces: []
  # With `namespaces`, the Secrets in this release's namespace that platform policies may pull with.
  # Those that `policies` name are added.
  pullSecrets: []
  # How long an artifact stays in the cluster after the last policy has stopped naming it. Default: 1h.
  retention: ""

# A deleted object's decisions are kept, so that `runwarden policy replay` can judge finished deletions.
decisions:
  # For how long. With 0s none are kept, and the operator gets no right to write Secrets in its own namespace.
  retention: 7d
  # For how many objects. Each record takes at most 256 KiB, and is stored twice.
  maxDeletedRecords: 200

# Named approvals. See docs/guides/approvals.md.
approvals:
  # Install the Approval CRD, and the admission policy that checks each one's author.
  enabled: true

# Secrets with the label runwarden.io/channel hear of plans, stalls and drift. See docs/guides/channels.md.
channels:
  enabled: true
  # The hosts that tenants' channels may reach, such as hooks.slack.com or "*.example.com". Default: none.
  allowedHosts: []

# Stacks can have their pull requests previewed. See docs/guides/pull-requests.md.
pullRequests:
  # The hosts whose API the operator may call for that.
  allowedHosts: [api.github.com, gitlab.com]

# A receiver for the webhooks of git hosts and HCP. See docs/guides/webhooks.md.
webhooks:
  # A Secret in this release's namespace, whose key `key` signs them. Naming one turns the receiver on.
  secret: ""

# Certificate authorities for the operator and its Jobs to trust beside the usual ones, as PEM.
customCA: ""

crds:
  # Install the CRDs. They are upgraded with the chart, and stay when it is uninstalled.
  install: true

rbac:
  # Lets whoever has the `edit` or `admin` role in a namespace manage its objects of the enabled kinds.
  aggregateToEdit: true
  # With `namespaces`, grants the operator's rights in every namespace all the same. Deleting a namespace removes
  # the Roles in it at once, so without this the objects that it serves must be deleted first.
  clusterWide: false

# The operator's own. Stacks get cloud credentials from their `serviceAccountName`.
serviceAccount:
  annotations: {}

# One Deployment for each entry, serving the objects that match its selector. Empty means one Deployment for all objects.
shards: []
#  - {name: a, selector: shard=a}
#  - {name: rest, selector: shard!=a}

# The replicas of each Deployment. One leads and the others stand by.
replicas: 2
# The operator's own. Jobs have jobs.resources.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

log:
  # A level, or filters such as info,runwarden=debug. Default: info.
  level: ""
  # json or text.
  format: json
# An OTLP/HTTP collector to send traces to, such as http://collector.monitoring:4318.
otlpEndpoint: ""

monitoring:
  # The ServiceMonitor and the alerts need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  # Labels for the ServiceMonitor, the alerts and the dashboard, so that your Prometheus can select them.
  labels: {}

# More flags of `runwarden operator`. Each overrides the chart's, or adds to it if the flag takes a list.
extraArgs: []
# More variables for the operator and the provider cache, such as HTTPS_PROXY.
extraEnv: []
# For the Pods of the operator and the provider cache. Jobs have their own, under `jobs`.
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

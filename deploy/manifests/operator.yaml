---
# Source: runwarden/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runwarden
  namespace: "runwarden-system"
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
    runwarden.io/shard: "all"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: runwarden
      app.kubernetes.io/instance: "runwarden"
      runwarden.io/shard: "all"

---
# Source: runwarden/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: runwarden
  namespace: "runwarden-system"
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runwarden:runwarden-system:cluster
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
rules:
  # Nothing destructive runs while a CRD is being deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - stacks.runwarden.io
      - runs.runwarden.io
      - workspaces.app.terraform.io
      - projects.app.terraform.io
      - modules.app.terraform.io
      - agentpools.app.terraform.io
      - agenttokens.app.terraform.io
      - runscollectors.app.terraform.io
    verbs: [get]
  # HashiCorp's operator holds this Lease, in a namespace of its own choosing.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hashicorp-hcp-terraform-operator]
    verbs: [list]
  # An Approval counts only while these are as they were when it was made.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [runwarden-approvals.runwarden-system]
    verbs: [get, list, watch]
  # Policies select by a namespace's labels, and kube-system's UID names the installation.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, delete]
  # A Pod on an unreachable node is not known to be dead.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runwarden:runwarden-system:tenant
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
rules:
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
  # `create` is for a dry run in a false name. The operator may approve nothing, so it can make no Approval.
  - apiGroups: [runwarden.io]
    resources: [approvals]
    verbs: [list, watch, create, delete]
  - apiGroups: [app.terraform.io]
    resources: [workspaces]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [app.terraform.io]
    resources: [workspaces/status]
    verbs: [patch]
  - apiGroups: [app.terraform.io]
    resources: [workspaces/finalizers]
    verbs: [update]
  - apiGroups: [app.terraform.io]
    resources: [projects]
    verbs: [get, list, watch, patch]
  - apiGroups: [app.terraform.io]
    resources: [projects/status]
    verbs: [patch]
  # Objects of a kind that is not served may still need their kept copies.
  - apiGroups: [app.terraform.io]
    resources: [modules]
    verbs: [list]
  # Objects of a kind that is not served may still need their kept copies.
  - apiGroups: [app.terraform.io]
    resources: [agentpools]
    verbs: [list]
  # Objects of a kind that is not served may still need their kept copies.
  - apiGroups: [app.terraform.io]
    resources: [agenttokens]
    verbs: [list]
  # Objects of a kind that is not served may still need their kept copies.
  - apiGroups: [app.terraform.io]
    resources: [runscollectors]
    verbs: [list]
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
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets]
    verbs: [get, list, watch]
  # The locks of states that have yet to be migrated.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, update, delete]
---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runwarden:runwarden-system:edit
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [app.terraform.io]
    resources: [workspaces]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [runwarden.io]
    resources: [stacks, runs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
# Source: runwarden/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runwarden-viewer
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
rules:
  - apiGroups: [app.terraform.io]
    resources: [workspaces, projects, modules, agentpools, agenttokens, runscollectors]
    verbs: [get, list, watch]
  - apiGroups: [runwarden.io]
    resources: [stacks, runs, approvals]
    verbs: [get, list, watch]
  # Policies, decisions and the summaries of plans are ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps, events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
# Source: runwarden/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runwarden-approver
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
rules:
  - apiGroups: [app.terraform.io]
    resources: [workspaces, projects, modules, agentpools, agenttokens, runscollectors]
    verbs: [get, list, watch]
  - apiGroups: [runwarden.io]
    resources: [stacks, runs, approvals]
    verbs: [get, list, watch]
  # Policies, decisions and the summaries of plans are ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps, events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [runwarden.io]
    resources: [approvals]
    verbs: [create]
  # Only the admission policy for Approvals knows this verb.
  - apiGroups: [runwarden.io]
    resources: [stacks]
    verbs: [approve]
  - apiGroups: [app.terraform.io]
    resources: [workspaces, modules]
    verbs: [approve]
---
# Source: runwarden/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: runwarden-editor
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
rules:
  - apiGroups: [app.terraform.io]
    resources: [workspaces, projects, modules, agentpools, agenttokens, runscollectors]
    verbs: [get, list, watch]
  - apiGroups: [runwarden.io]
    resources: [stacks, runs, approvals]
    verbs: [get, list, watch]
  # Policies, decisions and the summaries of plans are ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps, events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [app.terraform.io]
    resources: [workspaces]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [runwarden.io]
    resources: [stacks, runs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: runwarden:runwarden-system:cluster
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "runwarden:runwarden-system:cluster"}
subjects:
  - {kind: ServiceAccount, name: runwarden, namespace: "runwarden-system"}
---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: runwarden:runwarden-system:tenant
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "runwarden:runwarden-system:tenant"}
subjects:
  - {kind: ServiceAccount, name: runwarden, namespace: "runwarden-system"}
---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: runwarden:runwarden-system:own
  namespace: "runwarden-system"
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
rules:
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
  # A dry run proves that the admission policy is in force.
  - apiGroups: [runwarden.io]
    resources: [approvals]
    verbs: [create]
  # The platform's channels.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # The decisions of deleted objects.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
---
# Source: runwarden/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: runwarden:runwarden-system:own
  namespace: "runwarden-system"
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "runwarden:runwarden-system:own"}
subjects:
  - {kind: ServiceAccount, name: runwarden, namespace: "runwarden-system"}
---
# Source: runwarden/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: runwarden
  namespace: "runwarden-system"
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
  ports:
    - {name: http, port: 8081}

---
# Source: runwarden/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runwarden
  namespace: "runwarden-system"
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
    runwarden.io/shard: "all"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: runwarden
      app.kubernetes.io/instance: "runwarden"
      runwarden.io/shard: "all"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: runwarden
        app.kubernetes.io/name: runwarden
        runwarden.io/shard: all
    spec:
      serviceAccountName: runwarden
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "runwarden:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - operator
            - --kinds=workspace,stack
            - --auto-kinds=project
            - --policy-namespace=runwarden-system
            - --approval-policy=runwarden-approvals.runwarden-system
            - --leader-elect
            - --lease-name=runwarden
            - --decision-retention=7d
            - --max-deleted-records=200
            - --http-addr=0.0.0.0:8081
            - --log-format=json
            - --poll-interval=10s
            - --workspace-sync-period=5m
            - --project-sync-period=5m
            - --runner-image=runwarden:0.1.0
            - --max-jobs=20
            - "--forge-host=api.github.com,gitlab.com"
          ports:
            - {name: http, containerPort: 8081}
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
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: runwarden
              app.kubernetes.io/instance: "runwarden"
              runwarden.io/shard: "all"
---
# Source: runwarden/templates/approvals.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: runwarden-approvals.runwarden-system
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [runwarden.io], apiVersions: ["*"], resources: [approvals], operations: [CREATE]}
  validations:
    # The operator looks for this message, to prove that the policy is in force.
    - expression: object.spec.user == request.userInfo.username
      message: spec.user must be your own name, as `kubectl auth whoami` prints it
      reason: Forbidden
    - expression: "!has(object.spec.groups) || object.spec.groups.all(group, group in request.userInfo.groups)"
      message: spec.groups may list only your own groups, as `kubectl auth whoami` prints them
      reason: Forbidden
    - expression: >-
        authorizer.group(object.spec.object.kind == 'Stack' ? 'runwarden.io' : 'app.terraform.io')
        .resource(object.spec.object.kind.lowerAscii() + 's').namespace(request.namespace)
        .name(object.spec.object.name).check('approve').allowed()
      message: you need the verb `approve` on the object, which the approver role gives
      reason: Forbidden
---
# Source: runwarden/templates/approvals.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: runwarden-approvals.runwarden-system
  labels:
    app.kubernetes.io/name: runwarden
    app.kubernetes.io/instance: "runwarden"
spec:
  policyName: runwarden-approvals.runwarden-system
  validationActions: [Deny]

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaces.app.terraform.io
spec:
  group: app.terraform.io
  names:
    kind: Workspace
    plural: workspaces
    singular: workspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.workspaceID
      name: Workspace ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.run.phase
      name: Run
      type: string
    - jsonPath: .status.policy
      name: Policy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: A workspace in HCP Terraform or Terraform Enterprise.
        properties:
          spec:
            description: The workspace that should exist, and what should be attached to it.
            properties:
              agentPool:
                description: "The agents that execute runs. Give it with `executionMode: agent` and only then."
                nullable: true
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    pattern: ^apool-[a-zA-Z0-9]+$
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (has(self.id) != has(self.name)) || oldSelf.hasValue() &&
                    !(has(oldSelf.value().id) != has(oldSelf.value().name))
              allowDestroyPlan:
                default: true
                description: "Whether destroy runs may be queued. `deletionPolicy: destroy` needs it."
                type: boolean
              allowExpiry:
                description: >-
                  Whether a policy may delete this Workspace when it is idle, after a warning.
                  `deletionPolicy` then applies.
                type: boolean
              applyMethod:
                default: manual
                description: "`auto` applies a successful plan without waiting; `manual` waits for a confirmation."
                pattern: ^(auto|manual)$
                type: string
              applyRunTrigger:
                default: manual
                description: Like `applyMethod`, for runs that a run trigger starts.
                pattern: ^(auto|manual)$
                type: string
              deletionPolicy:
                default: retain
                description: |-
                  What deleting this object may do. `retain` leaves the workspace; `soft` deletes it once it
                  manages nothing; `destroy` first destroys its resources; `force` deletes it with its state.
                enum:
                - retain
                - soft
                - destroy
                - force
                type: string
              description:
                description: Text shown with the workspace. Unset clears it.
                minLength: 1
                nullable: true
                type: string
              environmentVariables:
                description: Environment variables for runs. Any other is removed.
                items:
                  description: A workspace variable. Give exactly one of `value` and `valueFrom`.
                  properties:
                    description:
                      description: Text shown with the variable.
                      minLength: 1
                      nullable: true
                      type: string
                    hcl:
                      default: false
                      description: Whether the value is an HCL expression rather than a string.
                      type: boolean
                    name:
                      description: Its name, unique in this list.
                      minLength: 1
                      type: string
                    sensitive:
                      default: false
                      description: >-
                        Whether the value is write-only. A value from a Secret is not sensitive unless
                        this is set.
                      type: boolean
                    value:
                      description: The value itself.
                      minLength: 1
                      nullable: true
                      type: string
                    valueFrom:
                      description: Where to read the value.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap, used as it is.
                          nullable: true
                          properties:
                            key:
                              description: The key within it.
                              type: string
                            name:
                              default: ""
                              description: The name of the Secret or ConfigMap.
                              type: string
                            optional:
                              description: "Accepted and ignored: the key must exist."
                              nullable: true
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: A key of a Secret, without surrounding white space.
                          nullable: true
                          properties:
                            key:
                              description: The key within it.
                              type: string
                            name:
                              default: ""
                              description: The name of the Secret or ConfigMap.
                              type: string
                            optional:
                              description: "Accepted and ignored: the key must exist."
                              nullable: true
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give each variable exactly one of value and valueFrom
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.value) != has(x.valueFrom))) || oldSelf.hasValue() && self
                    == oldSelf.value()
                - message: give each valueFrom exactly one of configMapKeyRef and secretKeyRef
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, !has(x.valueFrom) || has(x.valueFrom.configMapKeyRef) !=
                    has(x.valueFrom.secretKeyRef))) || oldSelf.hasValue() && self == oldSelf.value()
              executionMode:
                default: remote
                description: "Where runs execute: `remote`, on an `agent`, or `local` (the workspace only stores state)."
                pattern: ^(agent|local|remote)$
                type: string
              name:
                description: The workspace's name. Changing it renames the workspace.
                minLength: 1
                type: string
              notifications:
                description: >-
                  Where to send news of runs and health assessments. Any other notification is
                  removed.
                items:
                  description: A destination for news of the workspace.
                  properties:
                    emailAddresses:
                      description: "For `email` on Terraform Enterprise: any addresses."
                      items:
                        type: string
                      minItems: 1
                      type: array
                    emailUsers:
                      description: "For `email`: the addresses of members of the organization."
                      items:
                        type: string
                      minItems: 1
                      type: array
                    enabled:
                      default: true
                      description: Whether anything is sent.
                      type: boolean
                    name:
                      description: Its name, unique in this list.
                      minLength: 1
                      type: string
                    token:
                      description: >-
                        The key with which `generic` requests are signed. Whoever can read this object
                        can read it.
                      minLength: 1
                      nullable: true
                      type: string
                    triggers:
                      description: The events to report.
                      items:
                        enum:
                        - run:created
                        - run:planning
                        - run:needs_attention
                        - run:applying
                        - run:completed
                        - run:errored
                        - assessment:drifted
                        - assessment:check_failure
                        - assessment:failed
                        type: string
                      minItems: 1
                      type: array
                    type:
                      description: The kind of destination.
                      enum:
                      - email
                      - generic
                      - microsoft-teams
                      - slack
                      type: string
                    url:
                      description: The webhook to call. Every type but `email` needs it.
                      nullable: true
                      pattern: ^https?://.*
                      type: string
                  required:
                  - name
                  - type
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: every type but email needs url, and email takes none
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.url) == (x.type != 'email'))) || oldSelf.hasValue() && self
                    == oldSelf.value()
                - message: type generic needs token, and no other type takes one
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.token) == (x.type == 'generic'))) || oldSelf.hasValue() &&
                    self == oldSelf.value()
                - message: type email needs emailAddresses or emailUsers, and no other type takes them
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, (has(x.emailAddresses) || has(x.emailUsers)) == (x.type ==
                    'email'))) || oldSelf.hasValue() && self == oldSelf.value()
              organization:
                description: The organization that holds the workspace. A workspace cannot move to another.
                minLength: 1
                type: string
              project:
                description: >-
                  The project that holds the workspace. Unset means the organization's default
                  project.
                nullable: true
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    pattern: ^prj-[a-zA-Z0-9]+$
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (has(self.id) != has(self.name)) || oldSelf.hasValue() &&
                    !(has(oldSelf.value().id) != has(oldSelf.value().name))
              remoteStateSharing:
                description: Which workspaces may read this one's state.
                nullable: true
                properties:
                  allWorkspaces:
                    default: false
                    description: Every workspace of the organization may.
                    type: boolean
                  sameProject:
                    description: Every workspace of the same project may.
                    type: boolean
                  workspaces:
                    description: Exactly these workspaces may.
                    items:
                      properties:
                        id:
                          description: Its id. Give this or `name`.
                          pattern: ^ws-[a-zA-Z0-9]+$
                          type: string
                        name:
                          description: Its name. Give this or `id`.
                          minLength: 1
                          type: string
                      type: object
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: give each entry exactly one of id and name
                      optionalOldSelf: true
                      rule: >-
                        (self.all(x, has(x.id) != has(x.name))) || oldSelf.hasValue() && self ==
                        oldSelf.value()
                type: object
                x-kubernetes-validations:
                - message: "give allWorkspaces: true or workspaces, not both"
                  optionalOldSelf: true
                  rule: >-
                    (!self.allWorkspaces || !has(self.workspaces)) || oldSelf.hasValue() &&
                    !(!oldSelf.value().allWorkspaces || !has(oldSelf.value().workspaces))
                - message: "give allWorkspaces: true or sameProject: true, not both"
                  optionalOldSelf: true
                  rule: >-
                    (!self.allWorkspaces || !has(self.sameProject) || !self.sameProject) ||
                    oldSelf.hasValue() && !(!oldSelf.value().allWorkspaces ||
                    !has(oldSelf.value().sameProject) || !oldSelf.value().sameProject)
              runTasks:
                description: Run tasks to attach. Any other is detached.
                items:
                  description: One of the organization's run tasks. Give exactly one of `id` and `name`.
                  properties:
                    enforcementLevel:
                      default: advisory
                      description: A failed `mandatory` task stops the run; an `advisory` one only warns.
                      pattern: ^(advisory|mandatory)$
                      type: string
                    id:
                      description: Its id. Give this or `name`.
                      pattern: ^task-[a-zA-Z0-9]+$
                      type: string
                    name:
                      description: Its name. Give this or `id`.
                      minLength: 1
                      type: string
                    stage:
                      default: post_plan
                      description: "When the task is called: `pre_plan`, `post_plan` or `pre_apply`."
                      pattern: ^(pre_apply|pre_plan|post_plan)$
                      type: string
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give each entry exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.id) != has(x.name))) || oldSelf.hasValue() && self ==
                    oldSelf.value()
              runTriggers:
                description: Workspaces whose applies start a run here. Any other inbound trigger is removed.
                items:
                  properties:
                    id:
                      description: Its id. Give this or `name`.
                      pattern: ^ws-[a-zA-Z0-9]+$
                      type: string
                    name:
                      description: Its name. Give this or `id`.
                      minLength: 1
                      type: string
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give each entry exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.id) != has(x.name))) || oldSelf.hasValue() && self ==
                    oldSelf.value()
              sshKey:
                description: The SSH key with which runs fetch modules.
                nullable: true
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    pattern: ^sshkey-[a-zA-Z0-9]+$
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (has(self.id) != has(self.name)) || oldSelf.hasValue() &&
                    !(has(oldSelf.value().id) != has(oldSelf.value().name))
              tags:
                description: The workspace's tags. Any other tag is removed.
                items:
                  pattern: ^[A-Za-z0-9][A-Za-z0-9:_-]*$
                  type: string
                minItems: 1
                type: array
              teamAccess:
                description: What teams may do in the workspace. Any other team's access is removed.
                items:
                  description: What one team may do in the workspace.
                  properties:
                    access:
                      description: "`read`, `plan`, `write`, `admin`, or `custom` for the permissions under `custom`."
                      pattern: ^(admin|custom|plan|read|write)$
                      type: string
                    custom:
                      description: "Single permissions, used with `access: custom` only."
                      nullable: true
                      properties:
                        runTasks:
                          description: Whether the team may manage run tasks.
                          nullable: true
                          type: boolean
                        runs:
                          default: read
                          description: "On runs: `read`, `plan` or `apply`."
                          pattern: ^(apply|plan|read)$
                          type: string
                        sentinel:
                          default: none
                          description: "On Sentinel mocks: `none` or `read`."
                          pattern: ^(none|read)$
                          type: string
                        stateVersions:
                          default: none
                          description: "On state: `none`, `read-outputs`, `read` or `write`."
                          pattern: ^(none|read|read-outputs|write)$
                          type: string
                        variables:
                          default: none
                          description: "On variables: `none`, `read` or `write`."
                          pattern: ^(none|read|write)$
                          type: string
                        workspaceLocking:
                          default: false
                          description: Whether the team may lock and unlock the workspace.
                          type: boolean
                      type: object
                    team:
                      description: The team. If both are given, its name counts.
                      properties:
                        id:
                          description: Its id. Give this or `name`.
                          pattern: ^team-[a-zA-Z0-9]+$
                          type: string
                        name:
                          description: Its name. Give this or `id`.
                          minLength: 1
                          type: string
                      type: object
                  required:
                  - access
                  - team
                  type: object
                minItems: 1
                type: array
              terraformVariables:
                description: Input variables. Any other input variable of the workspace is removed.
                items:
                  description: A workspace variable. Give exactly one of `value` and `valueFrom`.
                  properties:
                    description:
                      description: Text shown with the variable.
                      minLength: 1
                      nullable: true
                      type: string
                    hcl:
                      default: false
                      description: Whether the value is an HCL expression rather than a string.
                      type: boolean
                    name:
                      description: Its name, unique in this list.
                      minLength: 1
                      type: string
                    sensitive:
                      default: false
                      description: >-
                        Whether the value is write-only. A value from a Secret is not sensitive unless
                        this is set.
                      type: boolean
                    value:
                      description: The value itself.
                      minLength: 1
                      nullable: true
                      type: string
                    valueFrom:
                      description: Where to read the value.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap, used as it is.
                          nullable: true
                          properties:
                            key:
                              description: The key within it.
                              type: string
                            name:
                              default: ""
                              description: The name of the Secret or ConfigMap.
                              type: string
                            optional:
                              description: "Accepted and ignored: the key must exist."
                              nullable: true
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: A key of a Secret, without surrounding white space.
                          nullable: true
                          properties:
                            key:
                              description: The key within it.
                              type: string
                            name:
                              default: ""
                              description: The name of the Secret or ConfigMap.
                              type: string
                            optional:
                              description: "Accepted and ignored: the key must exist."
                              nullable: true
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give each variable exactly one of value and valueFrom
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.value) != has(x.valueFrom))) || oldSelf.hasValue() && self
                    == oldSelf.value()
                - message: give each valueFrom exactly one of configMapKeyRef and secretKeyRef
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, !has(x.valueFrom) || has(x.valueFrom.configMapKeyRef) !=
                    has(x.valueFrom.secretKeyRef))) || oldSelf.hasValue() && self == oldSelf.value()
              terraformVersion:
                description: >-
                  An exact Terraform version. Unset keeps the version that the workspace began
                  with.
                nullable: true
                pattern: ^\d{1}\.\d{1,2}\.\d{1,2}$
                type: string
              token:
                description: Where to find the API token. An organization token cannot start or confirm runs.
                properties:
                  secretKeyRef:
                    description: A key of a Secret in this namespace. Surrounding white space is ignored.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        default: ""
                        description: The name of the Secret or ConfigMap.
                        type: string
                      optional:
                        description: "Accepted and ignored: the key must exist."
                        nullable: true
                        type: boolean
                    required:
                    - key
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretKeyRef
                type: object
              variableSets:
                description: Variable sets to attach. Sets that others attached are left alone.
                items:
                  properties:
                    id:
                      description: Its id. Give this or `name`.
                      pattern: varset-[a-zA-Z0-9]+$
                      type: string
                    name:
                      description: Its name. Give this or `id`.
                      minLength: 1
                      type: string
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give each entry exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.id) != has(x.name))) || oldSelf.hasValue() && self ==
                    oldSelf.value()
              versionControl:
                description: The repository that supplies the configuration. Unset disconnects any.
                nullable: true
                properties:
                  branch:
                    description: The branch to follow. Unset means the repository's default branch.
                    minLength: 1
                    nullable: true
                    type: string
                  enableFileTriggers:
                    default: false
                    description: Whether only changes to certain paths start a run.
                    type: boolean
                  oAuthTokenID:
                    description: The id of the organization's OAuth connection to the provider.
                    nullable: true
                    pattern: ^ot-[a-zA-Z0-9]+$
                    type: string
                  repository:
                    description: The repository, as `owner/name`.
                    minLength: 1
                    nullable: true
                    type: string
                  speculativePlans:
                    default: true
                    description: Whether pull requests get a plan.
                    type: boolean
                  triggerPatterns:
                    description: >-
                      Globs of the paths that start a run. Needs `enableFileTriggers`; excludes
                      `triggerPrefixes`.
                    items:
                      type: string
                    minItems: 1
                    type: array
                  triggerPrefixes:
                    description: >-
                      Folders whose changes start a run. Needs `enableFileTriggers` and
                      `workingDirectory`.
                    items:
                      type: string
                    minItems: 1
                    type: array
                type: object
                x-kubernetes-validations:
                - message: give triggerPatterns or triggerPrefixes, not both
                  optionalOldSelf: true
                  rule: >-
                    (!has(self.triggerPatterns) || !has(self.triggerPrefixes)) ||
                    oldSelf.hasValue() && !(!has(oldSelf.value().triggerPatterns) ||
                    !has(oldSelf.value().triggerPrefixes))
                - message: enableFileTriggers must be true with triggerPatterns or triggerPrefixes
                  optionalOldSelf: true
                  rule: >-
                    (self.enableFileTriggers || !has(self.triggerPatterns) &&
                    !has(self.triggerPrefixes)) || oldSelf.hasValue() && !(oldSelf.value().enableFileTriggers ||
                    !has(oldSelf.value().triggerPatterns) && !has(oldSelf.value().triggerPrefixes))
              workingDirectory:
                description: The folder of the configuration in which Terraform runs. Unset means its root.
                minLength: 1
                nullable: true
                type: string
            required:
            - name
            - organization
            - token
            type: object
            x-kubernetes-validations:
            - message: "allowDestroyPlan must be true with deletionPolicy: destroy"
              optionalOldSelf: true
              rule: >-
                (self.deletionPolicy != 'destroy' || self.allowDestroyPlan) ||
                oldSelf.hasValue() && !(oldSelf.value().deletionPolicy != 'destroy' ||
                oldSelf.value().allowDestroyPlan)
            - message: "give agentPool with executionMode: agent, and only then"
              optionalOldSelf: true
              rule: >-
                ((self.executionMode == 'agent') == has(self.agentPool)) || oldSelf.hasValue()
                && !((oldSelf.value().executionMode == 'agent') == has(oldSelf.value().agentPool))
            - message: workingDirectory is needed with versionControl.triggerPrefixes
              optionalOldSelf: true
              rule: >-
                (!has(self.versionControl) || !has(self.versionControl.triggerPrefixes) ||
                has(self.workingDirectory)) || oldSelf.hasValue() &&
                !(!has(oldSelf.value().versionControl) || !has(oldSelf.value().versionControl.triggerPrefixes) ||
                has(oldSelf.value().workingDirectory))
          status:
            description: What was last seen of the workspace, and what is being done about it.
            nullable: true
            properties:
              blockingRun:
                description: The unfinished run at the head of the queue, if it is not the tracked run.
                nullable: true
                properties:
                  id:
                    description: The run's ID.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  phase:
                    description: The run's phase.
                    type: string
                required:
                - id
                - operation
                - phase
                type: object
              canIgnoreWindow:
                description: Whether `runwarden.io/ignore-window` can end the wait for a `change-window`.
                type: boolean
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              creating:
                description: The record of a request to create the workspace, until its id is known.
                nullable: true
                properties:
                  deadline:
                    description: The request cannot arrive after this time.
                    format: date-time
                    type: string
                  name:
                    description: The name that was asked for.
                    type: string
                required:
                - deadline
                - name
                type: object
              defaultProjectID:
                description: The id of the organization's default project.
                nullable: true
                type: string
              destroyRunID:
                description: The id of the destroy run that the deletion follows.
                nullable: true
                type: string
              expiresAt:
                description: When the operator will delete the object, because a policy has expired it.
                nullable: true
                type: string
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              lastDecision:
                description: The last decision that led to an action or differed from the one before.
                nullable: true
                properties:
                  action:
                    description: The action that the policy answered.
                    type: string
                  policy:
                    description: The policy's name.
                    type: string
                  reason:
                    description: The reason that the policy gave.
                    nullable: true
                    type: string
                  step:
                    description: The lifecycle step that the policy was asked.
                    type: string
                  time:
                    description: When the decision was made.
                    type: string
                required:
                - action
                - policy
                - step
                - time
                type: object
              lifecycle:
                description: Internal state of the operator. Do not edit it or depend on its fields.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              location:
                description: >-
                  Where the workspace lives. The object stalls rather than look for it anywhere
                  else.
                nullable: true
                properties:
                  host:
                    description: The server's host name, with its port if that is not the default.
                    type: string
                  organization:
                    description: The organization's name.
                    type: string
                required:
                - host
                - organization
                type: object
              locking:
                description: >-
                  The deadline of a request to lock the workspace for its deletion, while the
                  operator may hold that lock.
                format: date-time
                nullable: true
                type: string
              locks:
                description: The locks on the state.
                items:
                  description: A lock on the state.
                  properties:
                    alive:
                      description: Whether the holder is still running. Absent if the operator cannot tell.
                      nullable: true
                      type: boolean
                    holder:
                      description: Who holds the lock.
                      type: string
                    id:
                      description: >-
                        The lock's ID. To release the lock, set the annotation runwarden.io/unlock to
                        this value.
                      type: string
                  required:
                  - holder
                  - id
                  type: object
                type: array
              notifications:
                description: The notifications as they were last written.
                items:
                  description: A notification as it was last written.
                  properties:
                    id:
                      description: Its id.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    valueID:
                      description: An opaque digest of what was written.
                      type: string
                  required:
                  - id
                  - name
                  - valueID
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              outdatedConfigurationVersion:
                description: >-
                  The configuration version that was current when the repository or branch last
                  changed.
                nullable: true
                type: string
              plan:
                description: The last plan-only run that an annotation asked for.
                nullable: true
                properties:
                  id:
                    description: Its id.
                    nullable: true
                    type: string
                  status:
                    description: Its status, such as `planning` or `planned_and_finished`.
                    nullable: true
                    type: string
                  terraformVersion:
                    description: The Terraform version that it ran, if that is an exact one.
                    nullable: true
                    type: string
                type: object
              policy:
                description: |-
                  The policy whose answer produced the conditions. If there is none, the last policy that made
                  a decision.
                nullable: true
                type: string
              policyNamespace:
                description: >-
                  Under the reason PolicyFault, the namespace of the policy's ConfigMap, if it
                  cannot be loaded.
                nullable: true
                type: string
              protectingLabel:
                description: >-
                  The key of the label that protects the object, while `deletion-protection`
                  holds it.
                nullable: true
                type: string
              resources:
                description: The number of resources in the state. Absent while the number is unknown.
                format: int64
                nullable: true
                type: integer
              review:
                description: >-
                  The last review of a plan that awaited confirmation, with the people who
                  approved it.
                nullable: true
                properties:
                  approvedBy:
                    description: The people who have approved it.
                    items:
                      type: string
                    type: array
                  needsPerson:
                    description: Whether it waits for a person, and not only for time to pass.
                    type: boolean
                  planDigest:
                    default: ""
                    description: The plan's digest, which an Approval must name.
                    type: string
                  rejectedBy:
                    description: The people who have rejected it.
                    items:
                      type: string
                    type: array
                  run:
                    default: ""
                    description: The run's ID.
                    type: string
                type: object
              run:
                description: The run that the operator is tracking.
                nullable: true
                properties:
                  attempts:
                    description: >-
                      How many runs the operator has started for this operation and these inputs
                      without success.
                    format: int64
                    type: integer
                  errorClass:
                    description: The class of the error that ended the run.
                    nullable: true
                    type: string
                  id:
                    description: The run's ID.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  phase:
                    description: The run's phase.
                    type: string
                  startedBy:
                    description: Who started the run.
                    type: string
                  trigger:
                    description: Why the operator started the run.
                    nullable: true
                    type: string
                required:
                - attempts
                - id
                - operation
                - phase
                - startedBy
                type: object
              runStatus:
                description: The workspace's current run, whoever started it. During deletion, the destroy.
                nullable: true
                properties:
                  configurationVersion:
                    description: The id of the configuration that it runs.
                    nullable: true
                    type: string
                  id:
                    description: Its id.
                    nullable: true
                    type: string
                  outputRunID:
                    description: The id of the last successful run whose outputs were published.
                    nullable: true
                    type: string
                  status:
                    description: Its status, such as `planning` or `applied`.
                    nullable: true
                    type: string
                type: object
              runToken:
                description: The last value of the annotation runwarden.io/run that the operator acted on.
                nullable: true
                type: string
              secretOutputs:
                description: >-
                  The outputs that are in the Secret only because they were found to hold a
                  Secret's value.
                items:
                  type: string
                type: array
              sshKeyID:
                description: The id of the SSH key that was last assigned.
                nullable: true
                type: string
              synced:
                additionalProperties:
                  type: string
                description: >-
                  For each kind of attachment, an opaque digest of the spec that is fully
                  written, or `pending`.
                type: object
              terraformVersion:
                description: The workspace's Terraform version, if it is an exact one.
                nullable: true
                type: string
              updateAt:
                description: When the workspace's settings last changed, in Unix seconds.
                format: int64
                nullable: true
                type: integer
              variableSet:
                description: The variable sets that this object attached.
                items:
                  description: An attached variable set.
                  properties:
                    id:
                      description: Its id.
                      nullable: true
                      type: string
                    name:
                      description: Its name.
                      nullable: true
                      type: string
                  type: object
                type: array
              variables:
                description: The variables as they were last written.
                items:
                  description: A variable as it was last written.
                  properties:
                    category:
                      description: "`terraform` or `env`."
                      type: string
                    id:
                      description: Its id.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    valueID:
                      description: An opaque digest of what was written.
                      type: string
                    versionID:
                      description: >-
                        The server's mark of that write. Another one means that someone has edited it
                        since.
                      type: string
                  required:
                  - category
                  - id
                  - name
                  - valueID
                  - versionID
                  type: object
                type: array
              workspaceID:
                default: ""
                description: The workspace's id; empty until it exists.
                type: string
            type: object
        required:
        - spec
        title: Workspace
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: approvals.runwarden.io
spec:
  group: runwarden.io
  names:
    categories:
    - runwarden
    kind: Approval
    plural: approvals
    singular: approval
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.object.kind
      name: Kind
      type: string
    - jsonPath: .spec.object.name
      name: Object
      type: string
    - jsonPath: .spec.run
      name: Run
      type: string
    - jsonPath: .spec.verdict
      name: Verdict
      type: string
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One person's word for or against one plan. `runwarden approve` and `runwarden
          reject` create it.
        properties:
          spec:
            description: Who says what of which plan. It cannot be changed.
            properties:
              comment:
                description: Why.
                maxLength: 500
                nullable: true
                type: string
              groups:
                description: Groups that the author belongs to.
                items:
                  maxLength: 512
                  type: string
                maxItems: 256
                type: array
              object:
                description: The Workspace, Module or Stack, in the same namespace.
                properties:
                  kind:
                    description: Workspace, Module or Stack.
                    maxLength: 9
                    pattern: ^(Workspace|Module|Stack)$
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              planDigest:
                description: The plan's digest, from the object's status.review.planDigest.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              run:
                description: The run's ID, from the object's status.review.run.
                maxLength: 253
                minLength: 1
                type: string
              user:
                description: The author's own name, as `kubectl auth whoami` prints it.
                maxLength: 512
                minLength: 1
                type: string
              verdict:
                description: Whether the author is for the plan or against it.
                enum:
                - approve
                - reject
                type: string
            required:
            - object
            - planDigest
            - run
            - user
            - verdict
            type: object
            x-kubernetes-validations:
            - message: "an Approval cannot be changed: create another"
              rule: self == oldSelf
        required:
        - spec
        title: Approval
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stacks.runwarden.io
spec:
  group: runwarden.io
  names:
    categories:
    - runwarden
    kind: Stack
    plural: stacks
    singular: stack
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.engine
      name: Engine
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.run.phase
      name: Run
      type: string
    - jsonPath: .status.resources
      name: Resources
      type: integer
    - jsonPath: .status.policy
      name: Policy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: OpenTofu, Terraform or Pulumi code that runs in Kubernetes Jobs.
        properties:
          spec:
            description: The code, its inputs, and the settings of the Jobs that run it.
            properties:
              allowExpiry:
                description: >-
                  Whether a policy may delete this Stack when it is idle, after a warning.
                  `deletionPolicy` then applies.
                type: boolean
              applyMethod:
                default: manual
                description: Who approves a plan when no policy has an opinion.
                enum:
                - manual
                - auto
                type: string
              backend:
                description: >-
                  Where the state is kept. By default, OpenTofu and Terraform keep it in the
                  operator's state store.
                nullable: true
                properties:
                  config:
                    description: The arguments of that backend. Credentials belong in env.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  fromSource:
                    description: Use the backend that the source names.
                    type: boolean
                  hcl:
                    description: >-
                      A whole terraform block with a backend block in it. It is merged into a backend
                      of the same type in the source, and replaces any other.
                    nullable: true
                    type: string
                  type:
                    description: >-
                      The type of an OpenTofu or Terraform backend, such as s3. It is merged into a
                      backend of the same type in the source, and replaces any other.
                    nullable: true
                    type: string
                  url:
                    description: The URL of a Pulumi backend.
                    nullable: true
                    type: string
                type: object
              deletionPolicy:
                default: retain
                description: The most that deleting the Stack may do.
                enum:
                - retain
                - soft
                - destroy
                - force
                type: string
              dependsOn:
                description: >-
                  Stacks of this namespace that must be ready before this one runs, and that are
                  destroyed after it.
                items:
                  description: An object in the Stack's namespace.
                  properties:
                    name:
                      description: Its name.
                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                type: array
              driftInterval:
                description: >-
                  How long after the last run to plan again and look for drift, such as 6h. By
                  default there is no drift check.
                nullable: true
                type: string
              engine:
                default: opentofu
                description: What runs the code.
                enum:
                - opentofu
                - terraform
                - pulumi
                type: string
              env:
                description: The engine's environment. It overrides envFrom.
                items:
                  description: An environment variable. Give at most one of value and valueFrom.
                  properties:
                    name:
                      description: Its name.
                      minLength: 1
                      type: string
                    value:
                      description: Its value, taken as it is.
                      nullable: true
                      type: string
                    valueFrom:
                      description: Where to read the value.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        stackOutput:
                          description: An output of another Stack, which this one then depends on.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              envFrom:
                description: Secrets and ConfigMaps whose keys are all added to the engine's environment.
                items:
                  description: A set of environment variables. Give one of secretRef and configMapRef.
                  properties:
                    configMapRef:
                      description: A ConfigMap.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    prefix:
                      description: A prefix for each variable's name.
                      nullable: true
                      type: string
                    secretRef:
                      description: A Secret.
                      nullable: true
                      properties:
                        name:
                          description: Its name.
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                type: array
              historyLimit:
                description: How many finished Runs to keep. The default is the operator's.
                format: int32
                maximum: 100.0
                minimum: 1.0
                nullable: true
                type: integer
              image:
                description: >-
                  An image to use in place of the engine's official one. The engine must be on
                  its PATH.
                nullable: true
                type: string
              moduleCredentials:
                description: >-
                  Credentials for the hosts of private modules, providers and submodules. The
                  source's own reach its host without this.
                items:
                  description: Credentials for one git server or registry. Give token, sshKey or both.
                  properties:
                    host:
                      description: >-
                        The host's name, with any port. Put http:// before it for a git server that has
                        no TLS.
                      pattern: ^(https?://)?[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?/?$
                      type: string
                    knownHosts:
                      description: The server's lines of a known_hosts file. SSH needs them.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        stackOutput:
                          description: An output of another Stack, which this one then depends on.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    sshKey:
                      description: A private key with no passphrase, for git over SSH.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        stackOutput:
                          description: An output of another Stack, which this one then depends on.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    token:
                      description: >-
                        A token or password, for git over HTTPS and for a registry of modules or
                        providers.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        stackOutput:
                          description: An output of another Stack, which this one then depends on.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    username:
                      description: The user name that goes with the token, if the git server needs one.
                      nullable: true
                      type: string
                  required:
                  - host
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - host
                x-kubernetes-list-type: map
              pod:
                description: Changes to the Pods. None of them can lift the restricted Pod Security level.
                properties:
                  affinity:
                    description: Rules for choosing the node.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: More annotations.
                    type: object
                  imagePullSecrets:
                    description: Secrets for pulling the images.
                    items:
                      description: An object in the Stack's namespace.
                      properties:
                        name:
                          description: Its name.
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that the node must have.
                    type: object
                  priorityClassName:
                    description: The PriorityClass.
                    nullable: true
                    type: string
                  resources:
                    description: >-
                      The engine's requests and limits. A resource that is not named here gets the
                      operator's default.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  runAsUser:
                    description: The user and group that the engine runs as. The default is the operator's.
                    format: int64
                    minimum: 1.0
                    nullable: true
                    type: integer
                  runtimeClassName:
                    description: The RuntimeClass.
                    nullable: true
                    type: string
                  terminationGracePeriodSeconds:
                    description: >-
                      How long the engine has to save its state when it is cancelled or evicted. The
                      default is 600.
                    format: int64
                    minimum: 1.0
                    nullable: true
                    type: integer
                  tolerations:
                    description: Taints that the node may have.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Where the engine sees those volumes.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumes:
                    description: More volumes, of the types that the restricted level allows.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              previousBackend:
                description: >-
                  Where the state was before backend changed. A Job copies it from there, once.
                  {} stands for the state store.
                nullable: true
                properties:
                  config:
                    description: The arguments of that backend. Credentials belong in env.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  fromSource:
                    description: Use the backend that the source names.
                    type: boolean
                  hcl:
                    description: >-
                      A whole terraform block with a backend block in it. It is merged into a backend
                      of the same type in the source, and replaces any other.
                    nullable: true
                    type: string
                  type:
                    description: >-
                      The type of an OpenTofu or Terraform backend, such as s3. It is merged into a
                      backend of the same type in the source, and replaces any other.
                    nullable: true
                    type: string
                  url:
                    description: The URL of a Pulumi backend.
                    nullable: true
                    type: string
                  workspace:
                    description: The workspace within that backend.
                    nullable: true
                    type: string
                type: object
              pulumi:
                description: Settings for Pulumi.
                nullable: true
                properties:
                  enforcePlan:
                    description: >-
                      Whether Pulumi holds each step of an update to the saved plan (default true).
                      Set it to false if Pulumi wrongly says "violates plan". An update then previews
                      again, and goes on only if that lists the same changes.
                    nullable: true
                    type: boolean
                  secretsProvider:
                    description: >-
                      The secrets provider of a stack that is created, such as passphrase or an
                      awskms URL.
                    nullable: true
                    type: string
                  stack:
                    description: The Pulumi stack, which is created if it does not exist.
                    type: string
                required:
                - stack
                type: object
              reports:
                description: >-
                  Tools to run after each plan, such as a scanner or a cost estimator. Policies
                  can read what they print.
                items:
                  description: >-
                    A tool that reads the plan and prints JSON, such as a scanner or a cost
                    estimator.
                  properties:
                    command:
                      description: >-
                        The program and its arguments. It runs in the Stack's folder with no shell, and
                        $(PLAN_JSON) stands for the path of the plan.
                      items:
                        type: string
                      maxItems: 100
                      minItems: 1
                      type: array
                    exitCodes:
                      description: >-
                        The exit codes with which the tool has done its work. The default is 0 alone.
                        Many scanners exit with 1 when they find something.
                      items:
                        format: int32
                        type: integer
                      maxItems: 16
                      type: array
                    name:
                      description: The report's name, by which policies find it.
                      maxLength: 63
                      pattern: ^[a-z]([a-z0-9_-]*[a-z0-9])?$
                      type: string
                    timeout:
                      description: How long the tool may take, such as 90s. The default is 5m.
                      nullable: true
                      type: string
                  required:
                  - command
                  - name
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              serviceAccountName:
                description: >-
                  The service account of the Pods. By default the Stack gets its own, which has
                  no other rights.
                nullable: true
                type: string
              source:
                description: Where the code comes from.
                properties:
                  configMap:
                    description: A ConfigMap in which each key is a file.
                    nullable: true
                    properties:
                      name:
                        description: Its name.
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  flux:
                    description: A source of Flux's.
                    nullable: true
                    properties:
                      kind:
                        description: Its kind.
                        enum:
                        - GitRepository
                        - OCIRepository
                        - Bucket
                        type: string
                      name:
                        description: Its name.
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: >-
                          Its namespace. The default is the Stack's, and any other must be in the
                          operator's --flux-namespaces.
                        nullable: true
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  git:
                    description: A git repository.
                    nullable: true
                    properties:
                      branch:
                        description: The branch to follow.
                        nullable: true
                        type: string
                      commit:
                        description: The full id of one commit.
                        nullable: true
                        type: string
                      interval:
                        description: >-
                          How often to poll for a new commit. The default is 1m over HTTP, and 10m when a
                          Job has to poll.
                        nullable: true
                        type: string
                      knownHosts:
                        description: The server's lines of a known_hosts file. SSH needs them.
                        nullable: true
                        properties:
                          configMapKeyRef:
                            description: A key of a ConfigMap.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          secretKeyRef:
                            description: A key of a Secret.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          stackOutput:
                            description: An output of another Stack, which this one then depends on.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                      previewIdentity:
                        description: The identity of those previews. Without it, they have the Stack's own.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Their Pods' annotations.
                            type: object
                          env:
                            description: More of the engine's environment.
                            items:
                              description: An environment variable. Give at most one of value and valueFrom.
                              properties:
                                name:
                                  description: Its name.
                                  minLength: 1
                                  type: string
                                value:
                                  description: Its value, taken as it is.
                                  nullable: true
                                  type: string
                                valueFrom:
                                  description: Where to read the value.
                                  nullable: true
                                  properties:
                                    configMapKeyRef:
                                      description: A key of a ConfigMap.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The object's name.
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    secretKeyRef:
                                      description: A key of a Secret.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The object's name.
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    stackOutput:
                                      description: An output of another Stack, which this one then depends on.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The object's name.
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  type: object
                              required:
                              - name
                              type: object
                            type: array
                          envFrom:
                            description: Secrets and ConfigMaps whose keys are all added to it.
                            items:
                              description: A set of environment variables. Give one of secretRef and configMapRef.
                              properties:
                                configMapRef:
                                  description: A ConfigMap.
                                  nullable: true
                                  properties:
                                    name:
                                      description: Its name.
                                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - name
                                  type: object
                                prefix:
                                  description: A prefix for each variable's name.
                                  nullable: true
                                  type: string
                                secretRef:
                                  description: A Secret.
                                  nullable: true
                                  properties:
                                    name:
                                      description: Its name.
                                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - name
                                  type: object
                              type: object
                            type: array
                          labels:
                            additionalProperties:
                              type: string
                            description: Their Pods' labels.
                            type: object
                          serviceAccountName:
                            description: The service account of their Pods. The default has no rights.
                            nullable: true
                            type: string
                          variables:
                            description: >-
                              Variables that replace the Stack's of the same name. Previews get all the
                              others, even those from Secrets.
                            items:
                              description: >-
                                An input variable, or a key of Pulumi configuration. Give one of value and
                                valueFrom.
                              properties:
                                hcl:
                                  description: >-
                                    Read the text as an HCL expression, or under Pulumi as JSON or YAML, and not as
                                    a string.
                                  type: boolean
                                name:
                                  description: Its name.
                                  minLength: 1
                                  type: string
                                sensitive:
                                  description: >-
                                    Keep the value out of logs, and under Pulumi encrypt it. A value from a Secret
                                    is always sensitive.
                                  type: boolean
                                value:
                                  description: A string, number, boolean, list, map or null.
                                  nullable: true
                                  x-kubernetes-preserve-unknown-fields: true
                                valueFrom:
                                  description: Where to read the value.
                                  nullable: true
                                  properties:
                                    configMapKeyRef:
                                      description: A key of a ConfigMap.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The object's name.
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    secretKeyRef:
                                      description: A key of a Secret.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The object's name.
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    stackOutput:
                                      description: An output of another Stack, which this one then depends on.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key.
                                          type: string
                                        name:
                                          description: The object's name.
                                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  type: object
                              required:
                              - name
                              type: object
                            type: array
                          volumeMounts:
                            description: Where the engine sees those volumes.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          volumes:
                            description: Their Pods' volumes.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                      previewRefs:
                        description: >-
                          The other references that may be planned, and so run their code. * stands for
                          any text, and a pattern that does not begin with refs/ is for branches. The
                          default is none.
                        items:
                          maxLength: 255
                          minLength: 1
                          type: string
                        maxItems: 100
                        type: array
                      pullRequests:
                        description: >-
                          Has the operator preview each open pull request, and report in a comment and a
                          commit status.
                        nullable: true
                        properties:
                          apiURL:
                            description: The API's URL. The default follows from the repository's host.
                            nullable: true
                            type: string
                          context:
                            description: >-
                              The name of the commit status. The default is
                              runwarden/INSTALLATION/NAMESPACE/NAME.
                            maxLength: 255
                            minLength: 1
                            nullable: true
                            type: string
                          forks:
                            description: >-
                              Whether pull requests from forks are previewed. Anyone can then run code under
                              previewIdentity, and read the state and the credentials for git, modules and the
                              backend.
                            type: boolean
                          interval:
                            description: How often to list the pull requests. The default is 1m.
                            nullable: true
                            type: string
                          provider:
                            description: Whose API the server has.
                            enum:
                            - github
                            - gitlab
                            type: string
                          token:
                            description: >-
                              A token that may read pull requests, and write comments and statuses. No Job
                              gets it.
                            properties:
                              secretKeyRef:
                                description: The Secret and its key.
                                properties:
                                  key:
                                    description: The key.
                                    type: string
                                  name:
                                    description: The object's name.
                                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                        required:
                        - provider
                        - token
                        type: object
                      sshKey:
                        description: A private key with no passphrase, for SSH.
                        nullable: true
                        properties:
                          configMapKeyRef:
                            description: A key of a ConfigMap.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          secretKeyRef:
                            description: A key of a Secret.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          stackOutput:
                            description: An output of another Stack, which this one then depends on.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                      tag:
                        description: The tag to follow.
                        nullable: true
                        type: string
                      token:
                        description: A token or password, for an https URL.
                        nullable: true
                        properties:
                          configMapKeyRef:
                            description: A key of a ConfigMap.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          secretKeyRef:
                            description: A key of a Secret.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          stackOutput:
                            description: An output of another Stack, which this one then depends on.
                            nullable: true
                            properties:
                              key:
                                description: The key.
                                type: string
                              name:
                                description: The object's name.
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                      url:
                        description: An https, http or ssh URL, or user@host:path.
                        type: string
                      username:
                        description: The user name that goes with the token, if the server needs one.
                        nullable: true
                        type: string
                    required:
                    - url
                    type: object
                  inline:
                    additionalProperties:
                      type: string
                    description: The text of each file, by its relative path.
                    nullable: true
                    type: object
                  path:
                    description: >-
                      The folder of the root module or project within the source. The default is the
                      top folder.
                    nullable: true
                    type: string
                type: object
              stateName:
                description: >-
                  The name that the state store keeps the state under. The default is the Stack's
                  name. After renaming a Stack, set this to the old name.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                type: string
              suspend:
                description: >-
                  Stops the operator from starting Jobs and asking policies. A Job that is
                  running continues to its end.
                type: boolean
              varFiles:
                description: >-
                  Files of variables, by their paths from the Stack's folder. A later file
                  overrides an earlier one, and variables overrides them all.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
              variables:
                description: Input variables, or Pulumi configuration.
                items:
                  description: >-
                    An input variable, or a key of Pulumi configuration. Give one of value and
                    valueFrom.
                  properties:
                    hcl:
                      description: >-
                        Read the text as an HCL expression, or under Pulumi as JSON or YAML, and not as
                        a string.
                      type: boolean
                    name:
                      description: Its name.
                      minLength: 1
                      type: string
                    sensitive:
                      description: >-
                        Keep the value out of logs, and under Pulumi encrypt it. A value from a Secret
                        is always sensitive.
                      type: boolean
                    value:
                      description: A string, number, boolean, list, map or null.
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    valueFrom:
                      description: Where to read the value.
                      nullable: true
                      properties:
                        configMapKeyRef:
                          description: A key of a ConfigMap.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: A key of a Secret.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        stackOutput:
                          description: An output of another Stack, which this one then depends on.
                          nullable: true
                          properties:
                            key:
                              description: The key.
                              type: string
                            name:
                              description: The object's name.
                              pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              version:
                description: >-
                  The engine's version, which is the tag of its image. The default is the
                  operator's.
                nullable: true
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$
                type: string
              workspace:
                description: The OpenTofu or Terraform workspace within a backend of your own.
                nullable: true
                type: string
            required:
            - source
            type: object
          status:
            description: The Stack's status.
            nullable: true
            properties:
              acceptedLosses:
                description: How many times a person has accepted a lost state. Each acceptance counts once.
                format: int64
                type: integer
              blockingRun:
                description: The unfinished run at the head of the queue, if it is not the tracked run.
                nullable: true
                properties:
                  id:
                    description: The run's ID.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  phase:
                    description: The run's phase.
                    type: string
                required:
                - id
                - operation
                - phase
                type: object
              canIgnoreWindow:
                description: Whether `runwarden.io/ignore-window` can end the wait for a `change-window`.
                type: boolean
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              expiresAt:
                description: When the operator will delete the object, because a policy has expired it.
                nullable: true
                type: string
              inputs:
                description: What is needed to tell whether the inputs have changed.
                properties:
                  ephemeral:
                    additionalProperties:
                      type: string
                    description: The digests of ephemeral variables. They stay the same when the values rotate.
                    type: object
                  first:
                    additionalProperties:
                      type: string
                    description: The first digests of inputs that start a run only after they have changed.
                    type: object
                  hidesKeys:
                    description: >-
                      Whether instance keys in the state may come from a Secret, even if the code no
                      longer makes them.
                    type: boolean
                type: object
              interrupted:
                description: The last Job that ended with no result, or with no Run left to record it.
                nullable: true
                properties:
                  job:
                    description: The Job.
                    properties:
                      destroys:
                        description: Whether it destroys.
                        type: boolean
                      name:
                        description: Its name.
                        type: string
                      number:
                        description: That Run's number.
                        format: int64
                        type: integer
                      pod:
                        description: The Pod that has claimed its work.
                        nullable: true
                        properties:
                          name:
                            default: ""
                            description: The Pod's name.
                            type: string
                          node:
                            default: ""
                            description: Its node.
                            type: string
                          uid:
                            default: ""
                            description: The Pod's UID.
                            type: string
                        type: object
                      preview:
                        description: Whether it plans another git reference.
                        type: boolean
                      run:
                        description: The Run that it serves.
                        nullable: true
                        type: string
                      runsIn:
                        description: The plan's Job, if this is an apply that is left to that Job's Pod.
                        nullable: true
                        type: string
                      state:
                        description: The name of the state in the state store that it may use.
                        nullable: true
                        type: string
                      step:
                        description: What it does.
                        enum:
                        - plan
                        - apply
                        - unlock
                        - poll
                        - list
                        - read
                        - move
                        type: string
                      subject:
                        description: >-
                          A digest of the backend or of the git reference that it was given, or the
                          commit that it lists.
                        type: string
                      teardown:
                        description: >-
                          Whether it is in the state namespace, because the Stack's namespace is being
                          deleted.
                        type: boolean
                    required:
                    - name
                    - step
                    type: object
                  stateUnsaved:
                    description: Whether it may have created resources that the state does not record.
                    type: boolean
                  stopped:
                    description: Whether its engine is proven to have stopped.
                    type: boolean
                required:
                - job
                type: object
              job:
                description: The Job that is running. A Stack has one at a time.
                nullable: true
                properties:
                  destroys:
                    description: Whether it destroys.
                    type: boolean
                  name:
                    description: Its name.
                    type: string
                  number:
                    description: That Run's number.
                    format: int64
                    type: integer
                  pod:
                    description: The Pod that has claimed its work.
                    nullable: true
                    properties:
                      name:
                        default: ""
                        description: The Pod's name.
                        type: string
                      node:
                        default: ""
                        description: Its node.
                        type: string
                      uid:
                        default: ""
                        description: The Pod's UID.
                        type: string
                    type: object
                  preview:
                    description: Whether it plans another git reference.
                    type: boolean
                  run:
                    description: The Run that it serves.
                    nullable: true
                    type: string
                  runsIn:
                    description: The plan's Job, if this is an apply that is left to that Job's Pod.
                    nullable: true
                    type: string
                  state:
                    description: The name of the state in the state store that it may use.
                    nullable: true
                    type: string
                  step:
                    description: What it does.
                    enum:
                    - plan
                    - apply
                    - unlock
                    - poll
                    - list
                    - read
                    - move
                    type: string
                  subject:
                    description: >-
                      A digest of the backend or of the git reference that it was given, or the
                      commit that it lists.
                    type: string
                  teardown:
                    description: >-
                      Whether it is in the state namespace, because the Stack's namespace is being
                      deleted.
                    type: boolean
                required:
                - name
                - step
                type: object
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              lastDecision:
                description: The last decision that led to an action or differed from the one before.
                nullable: true
                properties:
                  action:
                    description: The action that the policy answered.
                    type: string
                  policy:
                    description: The policy's name.
                    type: string
                  reason:
                    description: The reason that the policy gave.
                    nullable: true
                    type: string
                  step:
                    description: The lifecycle step that the policy was asked.
                    type: string
                  time:
                    description: When the decision was made.
                    type: string
                required:
                - action
                - policy
                - step
                - time
                type: object
              lifecycle:
                description: Internal state of the operator. Do not edit it or depend on its fields.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              locks:
                description: The locks on the state.
                items:
                  description: A lock on the state.
                  properties:
                    alive:
                      description: Whether the holder is still running. Absent if the operator cannot tell.
                      nullable: true
                      type: boolean
                    holder:
                      description: Who holds the lock.
                      type: string
                    id:
                      description: >-
                        The lock's ID. To release the lock, set the annotation runwarden.io/unlock to
                        this value.
                      type: string
                  required:
                  - holder
                  - id
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              outputsFrom:
                description: >-
                  The Job that has read the outputs again, after they and the last Run's report
                  were lost.
                nullable: true
                properties:
                  digest:
                    description: The digest of the Job's result. A result that has changed since is refused.
                    nullable: true
                    type: string
                  image:
                    description: The engine's image. A plan is applied by the image that made it.
                    nullable: true
                    type: string
                  name:
                    default: ""
                    description: >-
                      The name of the Secret that keeps its log and plan. Its Job has this name too,
                      unless runsIn names another.
                    type: string
                  pod:
                    description: The Pod that claimed the work. No other Pod ever does that work.
                    nullable: true
                    properties:
                      name:
                        default: ""
                        description: The Pod's name.
                        type: string
                      node:
                        default: ""
                        description: Its node.
                        type: string
                      uid:
                        default: ""
                        description: The Pod's UID.
                        type: string
                    type: object
                  runsIn:
                    description: The plan's Job, if that Job's Pod applies too.
                    nullable: true
                    type: string
                  stopped:
                    description: Whether that Pod's engine is proven to have stopped.
                    type: boolean
                type: object
              policy:
                description: |-
                  The policy whose answer produced the conditions. If there is none, the last policy that made
                  a decision.
                nullable: true
                type: string
              policyNamespace:
                description: >-
                  Under the reason PolicyFault, the namespace of the policy's ConfigMap, if it
                  cannot be loaded.
                nullable: true
                type: string
              protectingLabel:
                description: >-
                  The key of the label that protects the object, while `deletion-protection`
                  holds it.
                nullable: true
                type: string
              resources:
                description: The number of resources in the state. Absent while the number is unknown.
                format: int64
                nullable: true
                type: integer
              review:
                description: >-
                  The last review of a plan that awaited confirmation, with the people who
                  approved it.
                nullable: true
                properties:
                  approvedBy:
                    description: The people who have approved it.
                    items:
                      type: string
                    type: array
                  needsPerson:
                    description: Whether it waits for a person, and not only for time to pass.
                    type: boolean
                  planDigest:
                    default: ""
                    description: The plan's digest, which an Approval must name.
                    type: string
                  rejectedBy:
                    description: The people who have rejected it.
                    items:
                      type: string
                    type: array
                  run:
                    default: ""
                    description: The run's ID.
                    type: string
                type: object
              run:
                description: The run that the operator is tracking.
                nullable: true
                properties:
                  attempts:
                    description: >-
                      How many runs the operator has started for this operation and these inputs
                      without success.
                    format: int64
                    type: integer
                  errorClass:
                    description: The class of the error that ended the run.
                    nullable: true
                    type: string
                  id:
                    description: The run's ID.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  phase:
                    description: The run's phase.
                    type: string
                  startedBy:
                    description: Who started the run.
                    type: string
                  trigger:
                    description: Why the operator started the run.
                    nullable: true
                    type: string
                required:
                - attempts
                - id
                - operation
                - phase
                - startedBy
                type: object
              runToken:
                description: The last value of the annotation runwarden.io/run that the operator acted on.
                nullable: true
                type: string
              source:
                description: What is known of a git or Flux source.
                properties:
                  checked:
                    description: The newest commit that has been compared with what the Stack uses.
                    nullable: true
                    properties:
                      commit:
                        default: ""
                        description: The commit.
                        type: string
                      input:
                        default: ""
                        description: >-
                          What stands for the code among the Stack's inputs. It changes with each commit
                          that matters.
                        type: string
                      uses:
                        description: What the last plan used. Without it, every commit matters.
                        nullable: true
                        properties:
                          digest:
                            default: ""
                            description: A digest of all that.
                            type: string
                          listed:
                            description: The folders in which it matters that an entry of their own is added or removed.
                            items:
                              type: string
                            type: array
                          paths:
                            default: []
                            description: The files and folders in which any change matters.
                            items:
                              type: string
                            type: array
                          searched:
                            description: The folders in which it matters that a file is added or removed, at any depth.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  commit:
                    description: >-
                      The commit that the branch or tag was last seen at. For a Flux source, it is
                      the artifact's checksum.
                    nullable: true
                    type: string
                  destroysFrom:
                    description: During deletion, the commit of the kept copy, if the destroy uses that copy.
                    nullable: true
                    type: string
                  keptFrom:
                    description: The Run whose copy of the source is kept for the destroy.
                    nullable: true
                    type: string
                  reference:
                    description: A digest of the URL and reference that the commit belongs to.
                    nullable: true
                    type: string
                type: object
              state:
                description: >-
                  The state as it was last seen. A state with another lineage or a lower serial
                  counts as lost.
                nullable: true
                properties:
                  backend:
                    default: ""
                    description: A digest of the backend and workspace that held it.
                    type: string
                  lineage:
                    description: The state's unique id.
                    nullable: true
                    type: string
                  location:
                    description: A digest of where it is, which is the same for every Stack that names it.
                    nullable: true
                    type: string
                  locks:
                    description: The locks that the last Job ran into, under a backend of your own.
                    items:
                      description: A lock that a Job ran into.
                      properties:
                        holder:
                          description: Its holder, as user@host.
                          type: string
                        id:
                          description: Its id.
                          type: string
                        since:
                          description: When it was taken.
                          nullable: true
                          type: string
                      required:
                      - holder
                      - id
                      type: object
                    type: array
                  mismatch:
                    description: Why the last Job rejected the state that it found.
                    nullable: true
                    type: string
                  notice:
                    description: Something that has happened to its Secrets since that version was written.
                    nullable: true
                    type: string
                  ownedBy:
                    description: The Stack that named it first, if that is another, as namespace/name.
                    nullable: true
                    type: string
                  pendingOperations:
                    description: >-
                      The operations that an interrupted run left pending. Each is the operation, a
                      space and the address.
                    items:
                      type: string
                    type: array
                  readInDeletion:
                    description: Whether a Job has read it since the Stack's deletion began.
                    type: boolean
                  resources:
                    description: >-
                      How many resources it held. Absent after a Job that may have changed it and
                      could not tell.
                    format: int64
                    nullable: true
                    type: integer
                  secret:
                    description: >-
                      In the state store, the namespace and name of the Secret that lists its
                      versions.
                    nullable: true
                    type: string
                  separateFrom:
                    description: >-
                      A Stack whose state looks like this one, and that a person has declared
                      separate.
                    nullable: true
                    type: string
                  serial:
                    description: >-
                      A number that never decreases within a lineage. Under Pulumi it is the time of
                      the last write, in milliseconds.
                    format: int64
                    nullable: true
                    type: integer
                  since:
                    description: When the Stack first named it. If absent, that is the Stack's creation time.
                    nullable: true
                    type: string
                  version:
                    description: In the state store, the number of its current version.
                    format: int64
                    nullable: true
                    type: integer
                type: object
              stateMovedTo:
                description: A digest of the backend to which a Job has moved the state from previousBackend.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Stack
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runs.runwarden.io
spec:
  group: runwarden.io
  names:
    categories:
    - runwarden
    kind: Run
    plural: runs
    singular: run
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.stack
      name: Stack
      type: string
    - jsonPath: .status.number
      name: Number
      type: integer
    - jsonPath: .spec.operation
      name: Operation
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.changes
      name: Changes
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One plan of a Stack and, once that is approved, its apply.
        properties:
          spec:
            description: What to do. It cannot be changed.
            properties:
              noRefresh:
                description: Trust the state, and do not read the infrastructure first.
                type: boolean
              operation:
                default: apply
                description: What the Run sets out to do.
                enum:
                - apply
                - destroy
                - refresh
                type: string
              planOnly:
                description: Stop after the plan, which can never be applied.
                type: boolean
              ref:
                description: >-
                  A branch, or a full git reference, to plan in place of the Stack's own. It must
                  match the Stack's previewRefs.
                maxLength: 255
                minLength: 1
                nullable: true
                type: string
              stack:
                description: The Stack, in the same namespace.
                maxLength: 253
                minLength: 1
                type: string
              targets:
                description: The addresses to limit the plan to.
                items:
                  maxLength: 1024
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
            required:
            - stack
            type: object
            x-kubernetes-validations:
            - message: "a Run cannot be changed: create another"
              rule: self == oldSelf
            - message: "a Run of another ref can never be applied: set planOnly"
              rule: "!has(self.ref) || has(self.planOnly) && self.planOnly"
          status:
            description: How far the Run has come. Only the operator writes this.
            nullable: true
            properties:
              apply:
                description: The apply, which has a Job of its own or runs in the plan's.
                nullable: true
                properties:
                  digest:
                    description: The digest of the Job's result. A result that has changed since is refused.
                    nullable: true
                    type: string
                  image:
                    description: The engine's image. A plan is applied by the image that made it.
                    nullable: true
                    type: string
                  name:
                    default: ""
                    description: >-
                      The name of the Secret that keeps its log and plan. Its Job has this name too,
                      unless runsIn names another.
                    type: string
                  pod:
                    description: The Pod that claimed the work. No other Pod ever does that work.
                    nullable: true
                    properties:
                      name:
                        default: ""
                        description: The Pod's name.
                        type: string
                      node:
                        default: ""
                        description: Its node.
                        type: string
                      uid:
                        default: ""
                        description: The Pod's UID.
                        type: string
                    type: object
                  runsIn:
                    description: The plan's Job, if that Job's Pod applies too.
                    nullable: true
                    type: string
                  stopped:
                    description: Whether that Pod's engine is proven to have stopped.
                    type: boolean
                type: object
              approved:
                description: Whether its plan has been approved.
                type: boolean
              approvedBy:
                description: The people whose Approvals counted for that.
                items:
                  type: string
                type: array
              author:
                description: The email address of that commit's author, as git gives it. Nothing verifies it.
                nullable: true
                type: string
              cancelling:
                description: Whether its Job has been told to stop.
                type: boolean
              changes:
                description: What its plan does, in a few words.
                nullable: true
                type: string
              commit:
                description: The commit that it was planned from.
                nullable: true
                type: string
              errorClass:
                description: The kind of error that ended it.
                nullable: true
                type: string
              inputDigest:
                description: The digest of the inputs that it was planned from.
                nullable: true
                type: string
              message:
                description: What it waits for, or why it failed.
                nullable: true
                type: string
              number:
                default: 0
                description: Its place in that queue, or 0 if it was refused.
                format: int64
                type: integer
              phase:
                default: unknown
                description: >-
                  queued, planning, awaiting-confirmation or applying; then succeeded, failed,
                  cancelled, discarded, superseded or vanished.
                type: string
              phaseSince:
                description: When it entered that phase.
                nullable: true
                type: string
              plan:
                description: The Job that plans.
                nullable: true
                properties:
                  digest:
                    description: The digest of the Job's result. A result that has changed since is refused.
                    nullable: true
                    type: string
                  image:
                    description: The engine's image. A plan is applied by the image that made it.
                    nullable: true
                    type: string
                  name:
                    default: ""
                    description: >-
                      The name of the Secret that keeps its log and plan. Its Job has this name too,
                      unless runsIn names another.
                    type: string
                  pod:
                    description: The Pod that claimed the work. No other Pod ever does that work.
                    nullable: true
                    properties:
                      name:
                        default: ""
                        description: The Pod's name.
                        type: string
                      node:
                        default: ""
                        description: Its node.
                        type: string
                      uid:
                        default: ""
                        description: The Pod's UID.
                        type: string
                    type: object
                  runsIn:
                    description: The plan's Job, if that Job's Pod applies too.
                    nullable: true
                    type: string
                  stopped:
                    description: Whether that Pod's engine is proven to have stopped.
                    type: boolean
                type: object
              rescuedState:
                description: >-
                  The Secret that holds the state which the apply could not save. It stays until
                  that state is in the state store.
                nullable: true
                type: string
              stackUID:
                default: ""
                description: The UID of the Stack that admitted the Run to its queue.
                type: string
              stateUnsaved:
                description: Whether the apply was killed, or could not save its state.
                type: boolean
              stateVersion:
                description: >-
                  The version in the state store that it was planned from, or 0 if there was none
                  yet.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Run
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modules.app.terraform.io
spec:
  group: app.terraform.io
  names:
    kind: Module
    plural: modules
    singular: module
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.configurationVersion.status
      name: CV Status
      type: string
    - jsonPath: .status.run.status
      name: Run Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          A Terraform module that is applied in a workspace of HCP Terraform or Terraform
          Enterprise.
        properties:
          spec:
            description: The module to apply, and the workspace to apply it in.
            properties:
              deletionPolicy:
                default: retain
                description: >-
                  What deleting this object does. `retain` leaves the resources, and `destroy`
                  destroys them. The workspace stays.
                enum:
                - retain
                - destroy
                type: string
              destroyOnDeletion:
                default: false
                description: "True means `deletionPolicy: destroy`, whatever that field says."
                type: boolean
              module:
                description: Which module.
                properties:
                  source:
                    description: Any source that Terraform accepts, except a local path.
                    minLength: 1
                    type: string
                  version:
                    description: A version constraint, for a module from a registry.
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - source
                type: object
              name:
                default: this
                description: The label of the module block. It is part of every resource's address.
                minLength: 1
                type: string
              organization:
                description: The organization that holds the workspace.
                minLength: 1
                type: string
              outputs:
                description: >-
                  The module's outputs to publish, in a ConfigMap and a Secret named
                  `<name>-module-outputs`.
                items:
                  description: One of the module's outputs.
                  properties:
                    name:
                      description: Its name.
                      minLength: 1
                      type: string
                    sensitive:
                      default: false
                      description: Whether it goes in the Secret.
                      type: boolean
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              restartedAt:
                description: Any text. Changing it starts a run.
                minLength: 1
                nullable: true
                type: string
              token:
                description: >-
                  Where to find the API token. An organization token cannot upload code or start
                  runs.
                properties:
                  secretKeyRef:
                    description: A key of a Secret in this namespace. Surrounding white space is ignored.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        default: ""
                        description: The name of the Secret or ConfigMap.
                        type: string
                      optional:
                        description: "Accepted and ignored: the key must exist."
                        nullable: true
                        type: boolean
                    required:
                    - key
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretKeyRef
                type: object
              variables:
                description: >-
                  The module's inputs. Each gets the value of the workspace's variable of that
                  name.
                items:
                  description: One of the module's inputs.
                  properties:
                    name:
                      description: Its name.
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              workspace:
                description: The workspace, which must exist. The module becomes its whole configuration.
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    pattern: ^ws-[a-zA-Z0-9]+$
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (has(self.id) != has(self.name)) || oldSelf.hasValue() &&
                    !(has(oldSelf.value().id) != has(oldSelf.value().name))
            required:
            - module
            - organization
            - token
            - workspace
            type: object
          status:
            description: What was last seen of the module's workspace, and what is being done about it.
            nullable: true
            properties:
              autoApply:
                description: "Whether that workspace applies plans without a confirmation. If so, policies see `applyMethod: auto`."
                type: boolean
              blockingRun:
                description: The unfinished run at the head of the queue, if it is not the tracked run.
                nullable: true
                properties:
                  id:
                    description: The run's ID.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  phase:
                    description: The run's phase.
                    type: string
                required:
                - id
                - operation
                - phase
                type: object
              canIgnoreWindow:
                description: Whether `runwarden.io/ignore-window` can end the wait for a `change-window`.
                type: boolean
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configurationVersion:
                description: The configuration that was last uploaded.
                nullable: true
                properties:
                  digest:
                    description: An opaque digest of the spec that it was made from.
                    nullable: true
                    type: string
                  id:
                    description: Its id.
                    type: string
                  status:
                    description: Its status in the API, such as `uploaded`.
                    type: string
                required:
                - id
                - status
                type: object
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              destroyRunID:
                description: The id of the destroy run that the deletion follows.
                nullable: true
                type: string
              expiresAt:
                description: When the operator will delete the object, because a policy has expired it.
                nullable: true
                type: string
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              lastDecision:
                description: The last decision that led to an action or differed from the one before.
                nullable: true
                properties:
                  action:
                    description: The action that the policy answered.
                    type: string
                  policy:
                    description: The policy's name.
                    type: string
                  reason:
                    description: The reason that the policy gave.
                    nullable: true
                    type: string
                  step:
                    description: The lifecycle step that the policy was asked.
                    type: string
                  time:
                    description: When the decision was made.
                    type: string
                required:
                - action
                - policy
                - step
                - time
                type: object
              lifecycle:
                description: Internal state of the operator. Do not edit it or depend on its fields.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              location:
                description: >-
                  Where that workspace lives. The object stalls rather than look for it anywhere
                  else.
                nullable: true
                properties:
                  host:
                    description: The server's host name, with its port if that is not the default.
                    type: string
                  organization:
                    description: The organization's name.
                    type: string
                required:
                - host
                - organization
                type: object
              locks:
                description: The locks on the state.
                items:
                  description: A lock on the state.
                  properties:
                    alive:
                      description: Whether the holder is still running. Absent if the operator cannot tell.
                      nullable: true
                      type: boolean
                    holder:
                      description: Who holds the lock.
                      type: string
                    id:
                      description: >-
                        The lock's ID. To release the lock, set the annotation runwarden.io/unlock to
                        this value.
                      type: string
                  required:
                  - holder
                  - id
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              output:
                description: Where the published outputs came from.
                nullable: true
                properties:
                  runID:
                    description: The id of the last successful run whose outputs were published.
                    type: string
                required:
                - runID
                type: object
              plan:
                description: The last plan-only run that an annotation asked for.
                nullable: true
                properties:
                  id:
                    description: Its id.
                    nullable: true
                    type: string
                  status:
                    description: Its status, such as `planning` or `planned_and_finished`.
                    nullable: true
                    type: string
                  terraformVersion:
                    description: The Terraform version that it ran, if that is an exact one.
                    nullable: true
                    type: string
                type: object
              policy:
                description: |-
                  The policy whose answer produced the conditions. If there is none, the last policy that made
                  a decision.
                nullable: true
                type: string
              policyNamespace:
                description: >-
                  Under the reason PolicyFault, the namespace of the policy's ConfigMap, if it
                  cannot be loaded.
                nullable: true
                type: string
              protectingLabel:
                description: >-
                  The key of the label that protects the object, while `deletion-protection`
                  holds it.
                nullable: true
                type: string
              resources:
                description: The number of resources in the state. Absent while the number is unknown.
                format: int64
                nullable: true
                type: integer
              review:
                description: >-
                  The last review of a plan that awaited confirmation, with the people who
                  approved it.
                nullable: true
                properties:
                  approvedBy:
                    description: The people who have approved it.
                    items:
                      type: string
                    type: array
                  needsPerson:
                    description: Whether it waits for a person, and not only for time to pass.
                    type: boolean
                  planDigest:
                    default: ""
                    description: The plan's digest, which an Approval must name.
                    type: string
                  rejectedBy:
                    description: The people who have rejected it.
                    items:
                      type: string
                    type: array
                  run:
                    default: ""
                    description: The run's ID.
                    type: string
                type: object
              run:
                description: The run that the operator is tracking.
                nullable: true
                properties:
                  attempts:
                    description: >-
                      How many runs the operator has started for this operation and these inputs
                      without success.
                    format: int64
                    type: integer
                  configurationVersion:
                    description: The ID of the configuration that it runs.
                    type: string
                  errorClass:
                    description: The class of the error that ended the run.
                    nullable: true
                    type: string
                  id:
                    description: The run's ID.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  outputRunID:
                    description: Only HashiCorp's operator sets it.
                    type: string
                  phase:
                    description: The run's phase.
                    type: string
                  startedBy:
                    description: Who started the run.
                    type: string
                  status:
                    description: The run's status in the API, such as `planning`.
                    type: string
                  trigger:
                    description: Why the operator started the run.
                    nullable: true
                    type: string
                type: object
              runToken:
                description: The last value of the annotation runwarden.io/run that the operator acted on.
                nullable: true
                type: string
              secretOutputs:
                description: >-
                  The outputs that are in the Secret only because they were found to hold a
                  Secret's value.
                items:
                  type: string
                type: array
              workspaceID:
                default: ""
                description: >-
                  The id of the workspace that has the module's resources. It is empty until that
                  is found.
                type: string
              workspaceName:
                description: That workspace's name.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Module
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: projects.app.terraform.io
spec:
  group: app.terraform.io
  names:
    kind: Project
    plural: projects
    singular: project
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.name
      name: Project Name
      type: string
    - jsonPath: .status.id
      name: Project ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: A project in HCP Terraform or Terraform Enterprise.
        properties:
          spec:
            description: The project that should exist, and the teams that should have access to it.
            properties:
              deletionPolicy:
                default: retain
                description: >-
                  What deleting this object does. `retain` leaves the project. `soft` deletes the
                  project once it is empty.
                enum:
                - retain
                - soft
                type: string
              name:
                description: >-
                  The project's name. Changing it renames the project. The server accepts 3 to 40
                  letters, digits, inner spaces, `-` and `_`.
                minLength: 1
                type: string
              organization:
                description: The organization that holds the project. A project cannot move to another.
                minLength: 1
                type: string
              teamAccess:
                description: >-
                  The teams that have access. Other teams lose theirs, except the owners and the
                  token's own team.
                items:
                  description: What one team may do in the project and its workspaces.
                  properties:
                    access:
                      description: A fixed set of permissions, or `custom` for the permissions under `custom`.
                      enum:
                      - read
                      - write
                      - maintain
                      - admin
                      - custom
                      type: string
                    custom:
                      description: "Single permissions. Give them with `access: custom`, and only then."
                      nullable: true
                      properties:
                        createWorkspace:
                          default: false
                          description: Whether the team may create workspaces in the project.
                          type: boolean
                        deleteWorkspace:
                          default: false
                          description: Whether the team may delete the project's workspaces.
                          type: boolean
                        lockWorkspace:
                          default: false
                          description: Whether the team may lock and unlock the project's workspaces.
                          type: boolean
                        moveWorkspace:
                          default: false
                          description: Whether the team may move workspaces into and out of the project.
                          type: boolean
                        projectAccess:
                          default: read
                          description: What the team may do to the project itself.
                          enum:
                          - read
                          - update
                          - delete
                          type: string
                        runTasks:
                          description: Whether the team may manage the workspaces' run tasks. Unset means false.
                          nullable: true
                          type: boolean
                        runs:
                          default: read
                          description: What the team may do with runs.
                          enum:
                          - read
                          - plan
                          - apply
                          type: string
                        sentinelMocks:
                          default: none
                          description: What the team may do with Sentinel mocks.
                          enum:
                          - none
                          - read
                          type: string
                        stateVersions:
                          default: none
                          description: What the team may do with state.
                          enum:
                          - none
                          - read-outputs
                          - read
                          - write
                          type: string
                        teamManagement:
                          default: none
                          description: What the team may do to other teams' access.
                          enum:
                          - none
                          - read
                          - manage
                          type: string
                        variables:
                          default: none
                          description: What the team may do with variables.
                          enum:
                          - none
                          - read
                          - write
                          type: string
                      type: object
                    team:
                      description: The team.
                      properties:
                        id:
                          description: Its id. Give this or `name`.
                          pattern: ^team-[a-zA-Z0-9]+$
                          type: string
                        name:
                          description: Its name. Give this or `id`.
                          minLength: 1
                          type: string
                      type: object
                  required:
                  - access
                  - team
                  type: object
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give each team exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.team.id) != has(x.team.name))) || oldSelf.hasValue() && self
                    == oldSelf.value()
                - message: "give custom with access: custom, and only then"
                  optionalOldSelf: true
                  rule: >-
                    (self.all(x, has(x.custom) == (x.access == 'custom'))) || oldSelf.hasValue() &&
                    self == oldSelf.value()
              token:
                description: Where to find the API token.
                properties:
                  secretKeyRef:
                    description: A key of a Secret in this namespace. Surrounding white space is ignored.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        default: ""
                        description: The name of the Secret or ConfigMap.
                        type: string
                      optional:
                        description: "Accepted and ignored: the key must exist."
                        nullable: true
                        type: boolean
                    required:
                    - key
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretKeyRef
                type: object
            required:
            - name
            - organization
            - token
            type: object
          status:
            description: The project as it was last seen.
            nullable: true
            properties:
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              creating:
                description: The record of a request to create it, until its id is known.
                nullable: true
                properties:
                  deadline:
                    description: The request cannot arrive after this time.
                    format: date-time
                    type: string
                  name:
                    description: The name that was asked for.
                    type: string
                required:
                - deadline
                - name
                type: object
              deleting:
                description: Whether a request to delete it may have arrived.
                type: boolean
              id:
                default: ""
                description: The project's id. It is empty until the project exists.
                type: string
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              location:
                description: >-
                  The server and organization that hold it. The operator looks for it nowhere
                  else.
                nullable: true
                properties:
                  host:
                    description: The server's host name, with its port if that is not the default.
                    type: string
                  organization:
                    description: The organization's name.
                    type: string
                required:
                - host
                - organization
                type: object
              name:
                default: ""
                description: The project's name on the server.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Project
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentpools.app.terraform.io
spec:
  group: app.terraform.io
  names:
    kind: AgentPool
    plural: agentpools
    singular: agentpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.agentPoolID
      name: Pool ID
      type: string
    - jsonPath: .status.autoscaling.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          An agent pool in HCP Terraform or Terraform Enterprise, and the agents that
          serve it.
        properties:
          spec:
            description: The pool that should exist, with its tokens and its agents.
            properties:
              agentDeployment:
                description: The agents to run in this namespace. Unset deletes their Deployment.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Pods.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels for the Pods.
                    type: object
                  replicas:
                    description: How many agents to run without `autoscaling`. The default is 1.
                    format: int32
                    nullable: true
                    type: integer
                  spec:
                    description: >-
                      The spec of the agents' Pods. The default is one container with the image
                      `hashicorp/tfc-agent`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              agentTokens:
                description: >-
                  The tokens to keep in the Secret `<name>-agent-pool`. The pool's other tokens
                  are left alone.
                items:
                  description: One agent token.
                  properties:
                    createdAt:
                      description: When it was created, in Unix seconds. Only status has it.
                      format: int64
                      nullable: true
                      type: integer
                    id:
                      description: Its id. Only status has it.
                      pattern: ^at-[a-zA-Z0-9]+$
                      type: string
                    lastUsedAt:
                      description: Only HashiCorp's operator sets it.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: Its description on the server, and its key in the Secret.
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              autoscaling:
                description: Makes the number of agents follow the pool's runs.
                nullable: true
                properties:
                  cooldownPeriod:
                    description: The same, for each direction.
                    nullable: true
                    properties:
                      scaleDownSeconds:
                        description: Before agents are removed.
                        format: int32
                        nullable: true
                        type: integer
                      scaleUpSeconds:
                        description: Before agents are added.
                        format: int32
                        nullable: true
                        type: integer
                    type: object
                  cooldownPeriodSeconds:
                    default: 300
                    description: How long after a change of the number of agents the next may come.
                    format: int32
                    type: integer
                  maxReplicas:
                    description: The most agents to run.
                    format: int32
                    type: integer
                  minReplicas:
                    description: The fewest agents to run.
                    format: int32
                    type: integer
                  targetWorkspaces:
                    description: >-
                      On a server that cannot list an organization's runs, only these workspaces
                      count.
                    items:
                      description: One or more workspaces.
                      properties:
                        id:
                          description: A workspace's id.
                          nullable: true
                          type: string
                        name:
                          description: A workspace's name.
                          minLength: 1
                          nullable: true
                          type: string
                        wildcardName:
                          description: A name in which `*` stands for any text.
                          minLength: 1
                          nullable: true
                          type: string
                      type: object
                    nullable: true
                    type: array
                required:
                - maxReplicas
                - minReplicas
                type: object
                x-kubernetes-validations:
                - message: minReplicas must be from 0 to maxReplicas
                  optionalOldSelf: true
                  rule: >-
                    (0 <= self.minReplicas && self.minReplicas <= self.maxReplicas) ||
                    oldSelf.hasValue() && !(0 <= oldSelf.value().minReplicas && oldSelf.value().minReplicas <=
                    oldSelf.value().maxReplicas)
              deletionPolicy:
                default: retain
                description: >-
                  What deleting this object does. `retain` leaves the pool and its tokens.
                  `destroy` deletes the pool once no workspace uses it.
                enum:
                - retain
                - destroy
                type: string
              name:
                description: The pool's name. Changing it renames the pool.
                minLength: 1
                type: string
              organization:
                description: The organization that holds the pool. A pool cannot move to another.
                minLength: 1
                type: string
              token:
                description: Where to find the API token.
                properties:
                  secretKeyRef:
                    description: A key of a Secret in this namespace. Surrounding white space is ignored.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        default: ""
                        description: The name of the Secret or ConfigMap.
                        type: string
                      optional:
                        description: "Accepted and ignored: the key must exist."
                        nullable: true
                        type: boolean
                    required:
                    - key
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretKeyRef
                type: object
            required:
            - name
            - organization
            - token
            type: object
          status:
            description: The pool, its tokens and its agents as they were last seen.
            nullable: true
            properties:
              agentDeploymentName:
                description: The name of the agents' Deployment.
                nullable: true
                type: string
              agentPoolID:
                default: ""
                description: The pool's id. It is empty until the pool exists.
                type: string
              agentTokens:
                description: The tokens that exist, oldest name first.
                items:
                  description: One agent token.
                  properties:
                    createdAt:
                      description: When it was created, in Unix seconds. Only status has it.
                      format: int64
                      nullable: true
                      type: integer
                    id:
                      description: Its id. Only status has it.
                      pattern: ^at-[a-zA-Z0-9]+$
                      type: string
                    lastUsedAt:
                      description: Only HashiCorp's operator sets it.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: Its description on the server, and its key in the Secret.
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                type: array
              autoscaling:
                description: What autoscaling last decided.
                nullable: true
                properties:
                  desiredReplicas:
                    description: How many agents there should be. Busy agents stay even if that makes more.
                    format: int32
                    nullable: true
                    type: integer
                  lastScalingEvent:
                    description: When that number last changed.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              creating:
                description: The record of a request to create it, until its id is known.
                nullable: true
                properties:
                  deadline:
                    description: The request cannot arrive after this time.
                    format: date-time
                    type: string
                  name:
                    description: The name that was asked for.
                    type: string
                required:
                - deadline
                - name
                type: object
              creatingToken:
                description: >-
                  The record of a request to create a token, until that token is in the Secret or
                  is revoked.
                nullable: true
                properties:
                  deadline:
                    description: The request cannot arrive after this time.
                    format: date-time
                    type: string
                  earlier:
                    description: The ids of the pool's tokens that had this name before the request.
                    items:
                      type: string
                    type: array
                  name:
                    description: The token's name.
                    type: string
                  pool:
                    description: The id of its pool.
                    type: string
                required:
                - deadline
                - name
                - pool
                type: object
              deleting:
                description: Whether a request to delete it may have arrived.
                type: boolean
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              location:
                description: >-
                  The server and organization that hold it. The operator looks for it nowhere
                  else.
                nullable: true
                properties:
                  host:
                    description: The server's host name, with its port if that is not the default.
                    type: string
                  organization:
                    description: The organization's name.
                    type: string
                required:
                - host
                - organization
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              podTemplate:
                description: What the agents' Pods were last made from.
                nullable: true
                properties:
                  stored:
                    description: An opaque digest of what the API server made of it.
                    nullable: true
                    type: string
                  tokenID:
                    description: The id of the token that the agents were given.
                    nullable: true
                    type: string
                  wanted:
                    description: An opaque digest of the template that the spec asked for.
                    nullable: true
                    type: string
                type: object
              retiringTokens:
                description: >-
                  The ids of tokens that have been replaced, and are revoked once their agents
                  have stopped.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AgentPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agenttokens.app.terraform.io
spec:
  group: app.terraform.io
  names:
    kind: AgentToken
    plural: agenttokens
    singular: agenttoken
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.agentPool.name
      name: Pool Name
      type: string
    - jsonPath: .status.agentPool.id
      name: Pool ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: Tokens with which agents join a pool in HCP Terraform or Terraform Enterprise.
        properties:
          spec:
            description: The tokens that should exist, and the Secret that should hold them.
            properties:
              agentPool:
                description: The pool, which must exist. Changing it replaces the tokens.
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    pattern: ^apool-[a-zA-Z0-9]+$
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (has(self.id) != has(self.name)) || oldSelf.hasValue() &&
                    !(has(oldSelf.value().id) != has(oldSelf.value().name))
              agentTokens:
                description: The tokens. One that is taken off this list is revoked.
                items:
                  description: One agent token.
                  properties:
                    createdAt:
                      description: When it was created, in Unix seconds. Only status has it.
                      format: int64
                      nullable: true
                      type: integer
                    id:
                      description: Its id. Only status has it.
                      pattern: ^at-[a-zA-Z0-9]+$
                      type: string
                    lastUsedAt:
                      description: Only HashiCorp's operator sets it.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: Its description on the server, and its key in the Secret.
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              deletionPolicy:
                default: retain
                description: >-
                  What deleting this object does. `retain` leaves the tokens and the Secret.
                  `destroy` revokes the tokens.
                enum:
                - retain
                - destroy
                type: string
              managementPolicy:
                default: merge
                description: "`merge` leaves the pool's other tokens alone. `owner` revokes those that no other object manages."
                enum:
                - merge
                - owner
                type: string
              organization:
                description: The organization that holds the pool.
                minLength: 1
                type: string
              secretName:
                description: The Secret to create, with a key for each token. Changing it moves the tokens.
                minLength: 1
                type: string
              token:
                description: Where to find the API token.
                properties:
                  secretKeyRef:
                    description: A key of a Secret in this namespace. Surrounding white space is ignored.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        default: ""
                        description: The name of the Secret or ConfigMap.
                        type: string
                      optional:
                        description: "Accepted and ignored: the key must exist."
                        nullable: true
                        type: boolean
                    required:
                    - key
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretKeyRef
                type: object
            required:
            - agentPool
            - agentTokens
            - organization
            - secretName
            - token
            type: object
          status:
            description: The tokens as they were last seen.
            nullable: true
            properties:
              agentPool:
                description: The pool that has the tokens.
                nullable: true
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
              agentTokens:
                description: The tokens that exist, oldest name first.
                items:
                  description: One agent token.
                  properties:
                    createdAt:
                      description: When it was created, in Unix seconds. Only status has it.
                      format: int64
                      nullable: true
                      type: integer
                    id:
                      description: Its id. Only status has it.
                      pattern: ^at-[a-zA-Z0-9]+$
                      type: string
                    lastUsedAt:
                      description: Only HashiCorp's operator sets it.
                      format: int64
                      nullable: true
                      type: integer
                    name:
                      description: Its description on the server, and its key in the Secret.
                      minLength: 1
                      type: string
                  required:
                  - name
                  type: object
                type: array
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              creatingToken:
                description: >-
                  The record of a request to create a token, until that token is in the Secret or
                  is revoked.
                nullable: true
                properties:
                  deadline:
                    description: The request cannot arrive after this time.
                    format: date-time
                    type: string
                  earlier:
                    description: The ids of the pool's tokens that had this name before the request.
                    items:
                      type: string
                    type: array
                  name:
                    description: The token's name.
                    type: string
                  pool:
                    description: The id of its pool.
                    type: string
                required:
                - deadline
                - name
                - pool
                type: object
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              location:
                description: The server and organization that hold that pool.
                nullable: true
                properties:
                  host:
                    description: The server's host name, with its port if that is not the default.
                    type: string
                  organization:
                    description: The organization's name.
                    type: string
                required:
                - host
                - organization
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              retiringTokens:
                description: >-
                  The ids of tokens that have been replaced, and are revoked once their agents
                  have stopped.
                items:
                  type: string
                type: array
              secretName:
                description: The Secret that holds the tokens.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: AgentToken
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runscollectors.app.terraform.io
spec:
  group: app.terraform.io
  names:
    kind: RunsCollector
    plural: runscollectors
    singular: runscollector
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.agentPool.id
      name: Pool ID
      type: string
    - jsonPath: .status.agentPool.name
      name: Pool Name
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          Counts the unfinished runs of an agent pool, as the metrics hcp_tf_runs and
          hcp_tf_runs_total.
        properties:
          spec:
            description: The pool whose runs are counted.
            properties:
              agentPool:
                description: The pool, which must exist.
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    pattern: ^apool-[a-zA-Z0-9]+$
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give exactly one of id and name
                  optionalOldSelf: true
                  rule: >-
                    (has(self.id) != has(self.name)) || oldSelf.hasValue() &&
                    !(has(oldSelf.value().id) != has(oldSelf.value().name))
              organization:
                description: The organization that holds the pool.
                minLength: 1
                type: string
              token:
                description: Where to find the API token. Only the runs that it can see are counted.
                properties:
                  secretKeyRef:
                    description: A key of a Secret in this namespace. Surrounding white space is ignored.
                    properties:
                      key:
                        description: The key within it.
                        type: string
                      name:
                        default: ""
                        description: The name of the Secret or ConfigMap.
                        type: string
                      optional:
                        description: "Accepted and ignored: the key must exist."
                        nullable: true
                        type: boolean
                    required:
                    - key
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - secretKeyRef
                type: object
            required:
            - agentPool
            - organization
            - token
            type: object
          status:
            description: The pool as it was last seen.
            nullable: true
            properties:
              agentPool:
                description: The pool.
                nullable: true
                properties:
                  id:
                    description: Its id. Give this or `name`.
                    type: string
                  name:
                    description: Its name. Give this or `id`.
                    minLength: 1
                    type: string
                type: object
              conditions:
                description: |-
                  Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
                  feature.
                items:
                  description: One condition of an object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: A human-readable explanation of the status.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: A machine-readable reason for the status.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's type, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              consent:
                description: |-
                  With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
                  set on the annotation that the condition's message names.
                nullable: true
                type: string
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need. Each key says what was
                  copied.
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: RunsCollector
        type: object
    served: true
    storage: true
    subresources:
      status: {}

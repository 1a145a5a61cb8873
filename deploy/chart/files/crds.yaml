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
              conditions:
                description: >-
                  Exactly one of Ready, Reconciling and Stalled is true. Others report on single
                  features.
                items:
                  description: One aspect of how an object stands.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      nullable: true
                      type: string
                    message:
                      description: Why, in sentences.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      description: Why, in a word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              creating:
                description: The record of a request to create the workspace, until its id is known.
                nullable: true
                properties:
                  deadline:
                    description: No such request is under way after this time.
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
              kept:
                additionalProperties:
                  type: string
                description: >-
                  The Secrets that hold copies of what deletion will need, by what each is a copy
                  of.
                type: object
              lastDecision:
                description: The last decision that acted or changed.
                nullable: true
                properties:
                  action:
                    description: Its answer.
                    type: string
                  policy:
                    description: The policy.
                    type: string
                  reason:
                    description: Its reason.
                    nullable: true
                    type: string
                  step:
                    description: The step that it was asked.
                    type: string
                  time:
                    description: When.
                    type: string
                required:
                - action
                - policy
                - step
                - time
                type: object
              lifecycle:
                description: The operator's own memory. Do not edit it or depend on its fields.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              location:
                description: >-
                  Where the workspace lives. The object stalls rather than look for it anywhere
                  else.
                nullable: true
                properties:
                  host:
                    description: The server's host name, with its port if that is not the usual one.
                    type: string
                  organization:
                    description: The organization's name.
                    type: string
                required:
                - host
                - organization
                type: object
              locks:
                description: Who has the state locked.
                items:
                  description: A lock on the state.
                  properties:
                    alive:
                      description: Whether the holder lives. Absent when that cannot be proven either way.
                      nullable: true
                      type: boolean
                    holder:
                      description: Who holds it.
                      type: string
                    id:
                      description: What the annotation runwarden.io/unlock must name to release it.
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
                description: >-
                  The policy whose answer the conditions come from, or else the last to decide
                  anything.
                nullable: true
                type: string
              resources:
                description: How many resources the state holds. Absent while that is not known.
                format: int64
                nullable: true
                type: integer
              run:
                description: The run that the operator follows.
                nullable: true
                properties:
                  attempts:
                    description: >-
                      How many runs the operator has started for this operation and these inputs
                      without success.
                    format: int64
                    type: integer
                  errorClass:
                    description: The kind of error that ended it.
                    nullable: true
                    type: string
                  id:
                    description: The backend's name for it.
                    type: string
                  operation:
                    description: apply, destroy or refresh.
                    type: string
                  phase:
                    description: How far it has come.
                    type: string
                  startedBy:
                    description: Who started it.
                    type: string
                  trigger:
                    description: Why the operator started it.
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
                description: The last value of the annotation runwarden.io/run that was acted on.
                nullable: true
                type: string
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

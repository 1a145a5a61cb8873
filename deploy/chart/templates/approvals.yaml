{{- /* Any change to these two voids the Approvals that exist, so nothing in them depends on a value. */}}
{{- with include "runwarden.approvalPolicy" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ . }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "runwarden.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}

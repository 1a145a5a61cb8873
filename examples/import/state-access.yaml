# The rights that the Stack imported from terraform.yaml needs to reach state in the `kubernetes` backend.
# That backend lists the namespace's Secrets, so these rights cannot be narrowed to one.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: network
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: network-state
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: network-state
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: network-state}
subjects:
  - {kind: ServiceAccount, name: network}

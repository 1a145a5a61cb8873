# A project, the teams that have access to it, and a workspace in it. The teams must already exist.
# The token comes from a Secret in the same namespace:
#
#   kubectl create secret generic tfc --from-literal=token="$TFE_TOKEN"
apiVersion: app.terraform.io/v1alpha2
kind: Project
metadata:
  name: networking
spec:
  organization: acme
  name: Networking
  token:
    secretKeyRef: {name: tfc, key: token}
  teamAccess:
    - team: {name: sre}
      access: admin
    - team: {name: developers}
      access: custom
      custom: {runs: plan, variables: read, stateVersions: read-outputs}
  # Deleting this object deletes the project, once the project holds no workspace.
  deletionPolicy: soft
---
# This Workspace waits until the project exists.
apiVersion: app.terraform.io/v1alpha2
kind: Workspace
metadata:
  name: dns
spec:
  organization: acme
  name: dns
  token:
    secretKeyRef: {name: tfc, key: token}
  project: {name: Networking}
  deletionPolicy: soft

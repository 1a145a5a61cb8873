# A Workspace that applies by itself, is destroyed on deletion, and retries as its own policy says:
#
#   runwarden policy pack examples/policies/patient-retry | kubectl apply -f -
apiVersion: app.terraform.io/v1alpha2
kind: Workspace
metadata:
  name: network
  annotations:
    runwarden.io/policies: patient-retry
    runwarden.io/run: "1" # each new value starts one run
spec:
  organization: acme
  name: network
  token:
    secretKeyRef: {name: tfc, key: token}
  applyMethod: auto
  deletionPolicy: destroy

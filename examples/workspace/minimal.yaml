# A minimal Workspace. Its token comes from a Secret in the same namespace:
#
#   kubectl create secret generic tfc --from-literal=token="$TFE_TOKEN"
#
# Plans wait for a person, and deleting this object leaves the HCP workspace as it is.
apiVersion: app.terraform.io/v1alpha2
kind: Workspace
metadata:
  name: minimal
spec:
  organization: acme
  name: minimal
  token:
    secretKeyRef: {name: tfc, key: token}

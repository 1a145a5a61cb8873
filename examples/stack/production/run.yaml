# A plan that can never be applied: kubectl create -f run.yaml
apiVersion: runwarden.io/v1alpha1
kind: Run
metadata:
  name: network-preview
spec:
  stack: network
  planOnly: true

# The chart's defaults as plain manifests: kubectl apply --server-side -k deploy
resources:
  - chart/files/crds.yaml
  - manifests/namespace.yaml
  - manifests/operator.yaml

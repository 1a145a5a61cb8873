# The chart's defaults as plain manifests: kubectl apply --server-side -k deploy
resources:
  - chart/files/crds.yaml
  - manifests/namespace.yaml
  - manifests/operator.yaml
patches:
  # These CRDs may belong to HashiCorp's operator, and plain manifests cannot check that.
  # To serve their kinds, see docs/start/install.md.
  - target: {kind: CustomResourceDefinition, name: "(projects|modules|agentpools|agenttokens|runscollectors).app.terraform.io"}
    patch: |
      $patch: delete
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: any}

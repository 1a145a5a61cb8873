# The chart's defaults as plain manifests: kubectl apply --server-side -k deploy
resources:
  - chart/files/crds.yaml
  - manifests/namespace.yaml
  - manifests/operator.yaml
patches:
  # The Project CRD may belong to HashiCorp's operator, and plain manifests cannot check that.
  # To serve Projects, see docs/guides/projects.md.
  - patch: |
      $patch: delete
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: projects.app.terraform.io}

# The operator with two platform policies. Build the module first:
#
#   cp "$(runwarden policy build examples/policies/patient-retry)" examples/kustomize/policy.wasm
#   kubectl apply --server-side -k examples/kustomize
resources:
  - ../../deploy

# The operator also gives this image to each Stack's Pod, by the flag --runner-image.
images:
  - {name: runwarden, newName: registry.example.com/runwarden}
patches:
  - target: {kind: Deployment, name: runwarden}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--runner-image=registry.example.com/runwarden:0.1.0"}

generatorOptions:
  # The operator reloads a changed policy. A hash suffix would leave each old version bound too.
  disableNameSuffixHash: true
  labels: {runwarden.io/policy: "true"}

configMapGenerator:
  - name: protect
    namespace: runwarden-system
    literals:
      - "policy.yaml=builtin: deletion-protection"
  - name: patient-retry
    namespace: runwarden-system
    files:
      - policy.wasm
      - policy.yaml

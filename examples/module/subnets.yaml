# A module from the public registry, and the workspace that it runs in. The module only computes
# address ranges, so it needs no cloud account. The token comes from a Secret in the same namespace:
#
#   kubectl create secret generic tfc --from-literal=token="$TFE_TOKEN"
apiVersion: app.terraform.io/v1alpha2
kind: Workspace
metadata:
  name: subnets
spec:
  organization: acme
  name: subnets
  token:
    secretKeyRef: {name: tfc, key: token}
  # The Module's plans follow this setting.
  applyMethod: auto
  terraformVariables:
    - {name: base_cidr_block, value: 10.20.0.0/16}
    - {name: networks, hcl: true, value: '[{name = "app", new_bits = 4}, {name = "data", new_bits = 8}]'}
  deletionPolicy: soft
---
# This Module waits until the workspace exists and has its variables.
apiVersion: app.terraform.io/v1alpha2
kind: Module
metadata:
  name: subnets
spec:
  organization: acme
  token:
    secretKeyRef: {name: tfc, key: token}
  workspace: {name: subnets}
  module: {source: hashicorp/subnets/cidr, version: 1.0.0}
  variables:
    - name: base_cidr_block
    - name: networks
  # Published in the ConfigMap subnets-module-outputs.
  outputs:
    - name: network_cidr_blocks
  deletionPolicy: destroy

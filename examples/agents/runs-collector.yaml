# Adds hcp_tf_runs and hcp_tf_runs_total to the operator's metrics, for the pool of pool.yaml.
apiVersion: app.terraform.io/v1alpha2
kind: RunsCollector
metadata:
  name: private
spec:
  organization: acme
  token:
    secretKeyRef: {name: tfc, key: token}
  agentPool: {name: private-network}

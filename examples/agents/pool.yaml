# An agent pool, with up to five agents in this namespace while it has runs.
# The API token comes from a Secret in the same namespace:
#
#   kubectl create secret generic tfc --from-literal=token="$TFE_TOKEN"
apiVersion: app.terraform.io/v1alpha2
kind: AgentPool
metadata:
  name: private
spec:
  organization: acme
  name: private-network
  token:
    secretKeyRef: {name: tfc, key: token}
  # Kept in the Secret private-agent-pool.
  agentTokens:
    - name: cluster
  agentDeployment:
    spec:
      containers:
        - name: tfc-agent
          image: hashicorp/tfc-agent
          resources:
            requests: {cpu: 500m, memory: 2Gi}
  autoscaling:
    minReplicas: 0
    maxReplicas: 5
    cooldownPeriod: {scaleUpSeconds: 30, scaleDownSeconds: 600}
  # Deleting this object deletes the pool, once no workspace uses it.
  deletionPolicy: destroy

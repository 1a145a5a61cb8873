# Tokens for agents that run somewhere else, and join the pool of pool.yaml.
apiVersion: app.terraform.io/v1alpha2
kind: AgentToken
metadata:
  name: datacenter
spec:
  organization: acme
  token:
    secretKeyRef: {name: tfc, key: token}
  agentPool: {name: private-network}
  # Each name is a key of the Secret.
  agentTokens:
    - name: rack-a
    - name: rack-b
  secretName: datacenter-agents
  # Deleting this object revokes the tokens.
  deletionPolicy: destroy

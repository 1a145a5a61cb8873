# Objects of the Pulumi Kubernetes Operator, for `runwarden import`.
apiVersion: pulumi.com/v1
kind: Program
metadata:
  name: greeting
program:
  outputs:
    greeting: Hello
---
apiVersion: pulumi.com/v1
kind: Stack
metadata:
  name: greeting
spec:
  stack: dev
  programRef:
    name: greeting
  backend: s3://acme-pulumi-state
  envRefs:
    PULUMI_CONFIG_PASSPHRASE:
      type: Secret
      secret: {name: greeting, key: passphrase}
  refresh: true
  destroyOnFinalize: true
  retryMaxBackoffDurationSeconds: 600

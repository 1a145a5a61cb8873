# A Pulumi YAML program that needs no cloud account, with its state on a volume.
# First: kubectl create secret generic greeting --from-literal=passphrase=...
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pulumi-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: runwarden.io/v1alpha1
kind: Stack
metadata:
  name: greeting
spec:
  engine: pulumi
  pulumi:
    stack: dev
  source:
    inline:
      Pulumi.yaml: |
        name: greeting
        runtime: yaml
        config:
          audience: {type: string}
        outputs:
          greeting: Hello, ${audience}
  variables:
    - name: audience
      value: world
  env:
    - name: PULUMI_CONFIG_PASSPHRASE
      valueFrom:
        secretKeyRef: {name: greeting, key: passphrase}
  backend:
    url: file:///state
  pod:
    volumes:
      - name: state
        persistentVolumeClaim: {claimName: pulumi-state}
    volumeMounts:
      - {name: state, mountPath: /state}
  applyMethod: auto
  deletionPolicy: destroy

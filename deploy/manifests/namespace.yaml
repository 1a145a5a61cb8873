apiVersion: v1
kind: Namespace
metadata:
  name: runwarden-system
  labels:
    pod-security.kubernetes.io/enforce: restricted

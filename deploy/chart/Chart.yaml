apiVersion: v2
name: runwarden
description: A Kubernetes operator for Terraform, OpenTofu and Pulumi whose judgement is WebAssembly policy
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">= 1.30.0-0"

# An object of GalleyBytes' terraform-operator, for `runwarden import`.
apiVersion: tf.galleybytes.com/v1beta1
kind: Terraform
metadata:
  name: network
spec:
  terraformVersion: 1.9.8
  terraformModule:
    inline: |
      variable "cidr" {}
      resource "terraform_data" "network" { input = var.cidr }
      output "id" { value = terraform_data.network.id }
  backend: |
    terraform {
      backend "kubernetes" {
        secret_suffix     = "network"
        namespace         = "default"
        in_cluster_config = true
      }
    }
  taskOptions:
    - for: ["*"]
      env:
        - name: TF_VAR_cidr
          value: 10.0.0.0/16
  keepCompletedPods: true

# OpenTofu makes a folder. Under `./dev up`, /cloud is .dev/cloud on your machine.
apiVersion: runwarden.io/v1alpha1
kind: Stack
metadata:
  name: bucket
spec:
  applyMethod: auto
  deletionPolicy: destroy
  variables:
    - name: name
      value: photos
  source:
    inline:
      main.tf: |
        variable "name" {}

        resource "terraform_data" "bucket" {
          input            = "/cloud/${var.name}"
          triggers_replace = var.name

          provisioner "local-exec" {
            command = "mkdir ${self.input}"
          }
          provisioner "local-exec" {
            when    = destroy
            command = "if [ -e /cloud/throttled ]; then cat /cloud/throttled; exit 1; fi; rmdir ${self.input}"
          }
        }

        output "path" {
          value = terraform_data.bucket.output
        }

# Takes an output of the Stack `bucket`, so it is applied after that one and destroyed before it.
apiVersion: runwarden.io/v1alpha1
kind: Stack
metadata:
  name: site
spec:
  applyMethod: auto
  deletionPolicy: destroy
  variables:
    - name: bucket
      valueFrom:
        stackOutput: {name: bucket, key: path}
  source:
    inline:
      main.tf: |
        variable "bucket" {}

        resource "terraform_data" "page" {
          input            = "${var.bucket}/index.html"
          triggers_replace = var.bucket

          provisioner "local-exec" {
            command = "echo Hello > ${self.input}"
          }
          provisioner "local-exec" {
            when    = destroy
            command = "rm ${self.input}"
          }
        }

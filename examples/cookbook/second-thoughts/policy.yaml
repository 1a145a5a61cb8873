steps: [delete]

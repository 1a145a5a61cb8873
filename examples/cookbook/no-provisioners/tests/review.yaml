scenarios:
  - name: a provisioner in a module is found
    outcomes:
      - configuration: {provisioners: [{address: module.app.terraform_data.seed, type: local-exec}]}
    timeline: [request: apply]
    expect: {status: Stalled, findings: [{address: module.app.terraform_data.seed, message: local-exec}]}
  - name: code with none is applied
    timeline: [request: apply]
    expect: {status: Ready, findings: 0}

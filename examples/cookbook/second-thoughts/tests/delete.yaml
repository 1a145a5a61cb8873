scenarios:
  - name: the destroy begins after an hour
    timeline: [delete]
    expect: {runs: [{operation: destroy, at: 1h}], status: Gone}
  - name: a change of mind keeps the resources
    timeline: [delete, wait: 59m, edit: {deletionPolicy: retain}]
    expect: {runs: 0, resources: 3, status: Gone}

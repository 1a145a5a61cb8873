scenarios:
  - name: a replacement waits for a person
    outcomes: [{plan: [{action: replace, address: aws_db_instance.main}]}]
    timeline:
      - request: apply
      - wait: 1h
      - expect: {message: the loss of aws_db_instance.main}
      - approve
    expect: {runs: [{phase: succeeded}]}
  - name: an update does not
    outcomes: [{plan: [{action: update, address: aws_db_instance.main}]}]
    timeline: [request: apply]
    expect: {runs: [{phase: succeeded}]}

# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: soft waits, until a person abandons the resources
    given: {deletionPolicy: soft}
    timeline: [delete, {until: {reason: DeletionWaiting}}, abandon]
    expect: {runs: 0, status: Gone, state: kept, resources: 3}

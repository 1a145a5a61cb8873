# yaml-language-server: $schema=../../../schemas/test.json
policy: ./for-prod
scenarios:
  - name: a platform policy binds for as long as its selector chooses the object
    given: {labels: {env: prod, team: a}}
    timeline:
      - delete
      - until: {reason: PolicyHold}
      - edit: {labels: {env: dev}}
    expect: {runs: 1, status: Gone}

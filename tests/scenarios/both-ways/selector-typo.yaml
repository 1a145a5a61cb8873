# yaml-language-server: $schema=../../../schemas/test.json
policy: ./for-prd
scenarios:
  - name: a selector with a typo protects nothing
    given: {labels: {env: prod, team: a}}
    timeline: [delete]
    expect: {runs: 1, status: Gone, resources: 0}

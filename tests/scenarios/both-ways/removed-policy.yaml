# yaml-language-server: $schema=../../../schemas/test.json
policy: ./for-prod
scenarios:
  - name: a deletion stays held when the policy that held it is pruned
    given: {labels: {env: prod, team: a}}
    timeline: [delete, {until: {reason: PolicyHold}}, remove-policy]
    expect: {runs: 0, reason: PolicyMissing, resources: 3}

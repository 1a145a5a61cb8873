# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: a lost reply makes no second run
    given: {resources: 0}
    timeline: [{fault: lost-reply}, {request: apply}]
    expect: {runs: [{phase: succeeded}], status: Ready, resources: 3}

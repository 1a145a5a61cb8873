# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: force deletes the state and destroys nothing
    given: {deletionPolicy: force}
    timeline: [delete]
    expect: {runs: 0, status: Gone, state: deleted, resources: 3}

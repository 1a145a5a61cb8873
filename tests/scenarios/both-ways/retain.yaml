# yaml-language-server: $schema=../../../schemas/test.json
policy: builtin:standard
scenarios:
  - name: retain leaves everything as it is
    given: {deletionPolicy: retain}
    timeline: [delete]
    expect: {runs: 0, status: Gone, state: kept, resources: 3}

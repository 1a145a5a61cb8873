# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:run-on-change

cases:
  - name: nothing starts on a suspect state
    step: start
    given: {inputs: {trigger: inputs-changed, changed: [source]}, state: {suspect: true}}
    expect: hold

scenarios:
  - name: several changes to a Workspace make one run, after the quiet period
    timeline: [change: variable/a, wait: 20s, change: variable/b, wait: 20s, change: env/C]
    expect: {runs: [{trigger: inputs-changed, at: 70s, phase: succeeded}], status: Ready}
  - name: a new Workspace does not run by itself
    expect: {runs: 0, status: Ready}
  - name: a person's request does not wait, and serves the change too
    settings: {quietPeriod: 1h}
    timeline: [change: source, wait: 1m, request: apply]
    expect: {runs: [{trigger: requested, at: 1m}]}
  - name: an ignored input starts nothing on a Stack
    settings: {ignore: [variable/build_*]}
    given: {kind: Stack}
    timeline: [wait: 10m, change: variable/build_id]
    expect: {runs: 1, status: Ready}
  - name: a plan that an ignored change supersedes is made again
    settings: {ignore: [variable/note]}
    given: {applyMethod: manual}
    timeline: [change: source, wait: 10m, change: variable/note]
    expect: {runs: [{phase: discarded}, {phase: awaiting-confirmation}]}
  - name: dependencies are still waited for
    given: {dependencies: {vpc: false}}
    timeline: [change: source, wait: 1h, edit: {dependencies: {vpc: true}}]
    expect: {runs: [{at: 1h}]}

# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:cancel-hung

cases:
  - name: a run with no time in its phase is left alone
    step: progress
    given: {runs: {head: {phaseSeconds: null}}}
    expect: pass
  - name: a person's run is left alone
    step: progress
    given: {runs: {head: {phaseSeconds: 9h, startedBy: person}}}
    expect: pass
  - name: nothing is retried on a suspect state
    settings: {retries: 1}
    step: retry
    given: {runs: {tracked: {phase: cancelled, endedBy: operator}}, state: {suspect: true}}
    expect: pass

scenarios:
  - name: a hung plan is cancelled after an hour, and the object stalls
    outcomes: [{hang: planning}]
    timeline: [request: apply]
    expect: {runs: [{phase: cancelled, endedBy: operator, endedAt: 1h..1h5s}], status: Stalled}
  - name: a slow apply is left to finish
    outcomes: [{take: 3h}]
    timeline: [request: apply]
    expect: {runs: [{phase: succeeded}], status: Ready}
  - name: a queued run waits for ever unless it has a limit
    outcomes: [{hang: queued}]
    timeline: [request: apply]
    expect: {runs: [{phase: queued}], reason: RunInProgress}
  - name: a hung destroy is cancelled and retried
    settings: {applying: 20m, retries: 1}
    outcomes: [{hang: applying}]
    timeline: [delete]
    expect: {runs: [{phase: cancelled}, {phase: succeeded, after: 1m..1m5s}], status: Gone}
  - name: the retries run out
    settings: {retries: 2}
    outcomes: [{hang: planning, times: always}]
    timeline: [request: apply]
    expect: {runs: 3, reason: RunFailed}
  - name: a run that a person cancelled is not retried
    settings: {retries: 2}
    outcomes: [{hang: planning}]
    timeline: [request: apply, cancel]
    expect: {runs: 1, reason: RunFailed}

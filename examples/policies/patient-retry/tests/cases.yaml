# yaml-language-server: $schema=../../../../schemas/test.json
# The Go and AssemblyScript versions of this policy must pass the tests in this folder too.
shared:
  - &throttled {error: {class: throttled}}

cases:
  - name: the first retry comes after the delay
    step: retry
    given: {runs: {attempts: 1, tracked: *throttled}}
    expect: {action: retry, after: 1m, reason: throttled}

  - name: the delay doubles up to the last retry
    step: retry
    given: {runs: {attempts: 5, tracked: *throttled}}
    expect: {action: retry, after: 16m}

  - name: it holds once the retries are used up
    step: retry
    given: {runs: {attempts: 6, tracked: *throttled}}
    expect: {action: hold, reason: still throttled after 6 attempts}

  - name: a person's throttled run is left alone
    step: retry
    given: {runs: {attempts: 0, tracked: {<<: *throttled, startedBy: person}}}
    expect: pass

  - name: a run that left the state suspect is left alone
    step: retry
    given: {runs: {tracked: *throttled}, state: {suspect: true}}
    expect: pass

  - name: a run that left operations pending is left alone
    step: retry
    given: {runs: {tracked: *throttled}, state: {pendingOperations: [{operation: creating}]}}
    expect: pass

  - name: the curve comes from the settings
    settings: {limit: 2, delay: 1h 30m}
    step: retry
    given: {runs: {attempts: 2, tracked: *throttled}}
    expect: {action: retry, after: 3h}

  - name: any other error holds, whatever its text
    step: retry
    given:
      runs:
        tracked:
          error: {class: auth, text: "\"class\": \"throttled\"}\n│ é \\"}
    expect: {action: hold, reason: only throttling is retried}

  - name: a delay that is no duration is rejected on load
    settings: {limit: 2, delay: soon}
    step: validate
    expect: reject

  - name: a cancelled run is left alone, even if it was throttled
    step: retry
    given: {runs: {tracked: {<<: *throttled, phase: cancelled, endedBy: person}}}
    expect: pass

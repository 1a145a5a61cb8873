# yaml-language-server: $schema=../schemas/test.json

# A case asks one question. Facts that are left out are the plainest ones for that step.
cases:
  - name: a throttled run is retried
    step: retry
    given:
      runs:
        attempts: 2
        tracked: {error: {class: throttled}}
    expect: {action: retry, after: 2m}

  - name: other errors are left to the next policy
    step: retry
    given:
      runs:
        tracked: {error: {class: auth}}
    expect: pass

# A scenario plays an object's life through the operator's own lifecycle, on a virtual clock.
scenarios:
  - name: a deletion outlasts two throttled destroys
    outcomes:
      - {fail: throttled, times: 2}
    timeline:
      - delete
    expect:
      runs:
        - {operation: destroy, phase: failed}
        - {operation: destroy, phase: failed, after: 1m}
        - {operation: destroy, phase: succeeded, after: 2m}
      status: Gone

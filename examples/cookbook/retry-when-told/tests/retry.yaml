cases:
  - name: an error with no hint is left to the next policy
    step: retry
    given: {runs: {tracked: {error: {class: throttled}}}}
    expect: pass

scenarios:
  - name: the retry waits for the provider's time
    outcomes: [{error: "api error ThrottlingException: retry after 900 seconds"}]
    timeline: [request: apply]
    expect: {runs: [{phase: failed}, {after: 15m, phase: succeeded}]}

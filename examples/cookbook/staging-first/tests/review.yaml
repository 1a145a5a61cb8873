cases:
  - name: a commit that staging lacks waits
    step: review
    given:
      object: {kind: Stack, dependencies: [{name: staging, ready: true, upToDateWith: aaaa}]}
      runs: {head: {commit: {id: bbbb}}}
    expect: {action: wait, reason: staging is not at this commit}
  - name: a commit that staging has passes
    step: review
    given:
      object: {kind: Stack, dependencies: [{name: staging, ready: true, upToDateWith: bbbb}]}
      runs: {head: {commit: {id: bbbb}}}
    expect: pass

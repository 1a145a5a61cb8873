scenarios:
  - name: a preview is warned of, and then destroyed
    given: {kind: Stack, allowExpiry: true}
    timeline:
      - wait: 73h
      - expect: {reason: Expiring}
    expect: {status: Gone, state: deleted}
  - name: a change keeps it
    given: {kind: Stack, allowExpiry: true}
    timeline: [wait: 73h, change: variable/size]
    expect: {status: Ready}
  - name: an object that has not consented stays
    given: {kind: Stack}
    timeline: [wait: 73h]
    expect: {status: Ready}

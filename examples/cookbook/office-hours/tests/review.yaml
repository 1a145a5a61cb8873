cases:
  - {name: 07:30 UTC is too early in winter, step: review, given: {now: 2027-01-04T07:30:00Z}, expect: wait}
  - {name: but not in summer, step: review, given: {now: 2027-07-05T07:30:00Z}, expect: pass}
  - {name: Friday waits, step: review, given: {now: 2027-01-08T12:00:00Z}, expect: wait}
  - {name: unless a person approves, step: review, given: {now: 2027-01-08T12:00:00Z, plan: {approved: true}}, expect: pass}

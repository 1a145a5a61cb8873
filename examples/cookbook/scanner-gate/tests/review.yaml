cases:
  - name: a clean report passes
    step: review
    given: {plan: {reports: {scan: {data: {results: {failed_checks: []}}}}}}
    expect: pass
  - name: a scanner that crashed has not found the plan clean
    step: review
    given: {plan: {reports: {scan: {error: out of memory}}}}
    expect: {action: hold, reason: out of memory}

scenarios:
  - name: a person can override a failed check
    given: {kind: Stack}
    outcomes:
      - reports: {scan: {data: {results: {failed_checks: [{resource: aws_s3_bucket.logs, check_name: no versioning}]}}}}
    timeline:
      - wait: 1m
      - expect: {status: Stalled, findings: [{address: aws_s3_bucket.logs, message: no versioning}]}
      - override
    expect: {status: Ready}

cases:
  - name: a public ACL is denied
    step: review
    given: {plan: {changes: [{action: create, address: aws_s3_bucket_acl.site, after: {acl: public-read}}]}}
    expect: {action: hold, reason: aws_s3_bucket_acl.site makes a bucket public}
  - name: a warning holds nothing
    step: review
    given: {plan: {changes: [{action: create, address: aws_s3_bucket.logs, after: {force_destroy: true}}]}}
    expect: {action: pass, findings: [{severity: warning, message: has force_destroy}]}

# yaml-language-server: $schema=../../schemas/test.json
policy: builtin:cost-limit
settings: {monthlyIncrease: 100, monthlyTotal: 1000}

cases:
  - name: a rise within both limits passes
    step: review
    given: {plan: {reports: {cost: {status: ok, data: {delta-monthly-cost: "100", proposed-monthly-cost: "1000"}}}}}
    expect: pass
  - name: too large a rise is held
    step: review
    given: {plan: {reports: {cost: {status: ok, data: {delta-monthly-cost: "100.01", proposed-monthly-cost: "200"}}}}}
    expect: {action: hold, reason: rises by 100.01 USD}
  - name: Infracost's total is held too
    step: review
    given: {plan: {reports: {cost: {status: ok, data: {currency: USD, diffTotalMonthlyCost: "5", totalMonthlyCost: "1001"}}}}}
    expect: {action: hold, reason: rises to 1001.00 USD}
  - name: a plan that saves money passes although the total is too high
    step: review
    given: {plan: {reports: {cost: {status: ok, data: {diffTotalMonthlyCost: "-5", totalMonthlyCost: "2000"}}}}}
    expect: pass
  - name: another currency is not compared
    step: review
    given: {plan: {reports: {cost: {status: ok, data: {currency: JPY, diffTotalMonthlyCost: "5", totalMonthlyCost: "5"}}}}}
    expect: {action: hold, reason: is in JPY}
  - name: an estimate with no amount is not free
    step: review
    given: {plan: {reports: {cost: {status: ok, data: {diffTotalMonthlyCost: null, totalMonthlyCost: "5"}}}}}
    expect: {action: hold, reason: has no amount}
  - name: a failed estimate is not free
    step: review
    given: {plan: {reports: {cost: {status: failed, error: no API key}}}}
    expect: {action: hold, reason: "the report cost failed: no API key"}
  - name: another tool's report does not stand in for it
    step: review
    given: {plan: {reports: {scan: {status: ok, data: {}}}}}
    expect: {action: hold, reason: the report cost is missing}
  - name: another tool's failure does not matter
    step: review
    given:
      plan:
        reports:
          scan: {status: failed, error: crashed}
          cost: {status: ok, data: {diffTotalMonthlyCost: "0", totalMonthlyCost: "5"}}
    expect: pass

scenarios:
  - name: a deletion needs no estimate
    timeline: [delete]
    expect: {status: Gone}
  - name: a plan that a person approved in vain does not hold up the deletion
    timeline: [request: apply, wait: 5m, approve, delete]
    expect: {runs: [{phase: discarded}, {operation: destroy}], status: Gone}
  - name: a person's own plan is theirs to discard
    given: {deletionPolicy: soft, applyMethod: manual}
    timeline: [start: apply, wait: 5m, delete, wait: 1h, expect: {reason: PolicyHold}, help]
    expect: {runs: [{phase: discarded}], status: Gone}

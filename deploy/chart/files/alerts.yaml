groups:
  - name: runwarden
    rules:
      - alert: RunwardenHasNoLeader
        expr: max by (namespace, shard) (runwarden_leader) == 0 or absent(runwarden_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Runwarden replica is acting, so runs are not followed and deletions do not finish.
      - alert: RunwardenObjectsStalled
        expr: sum by (namespace, kind, reason) (runwarden_objects{health="Stalled"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} objects are stalled with {{ $labels.reason }}."
          description: Find them with `runwarden status -A`, and the way out with `runwarden explain`.
      - alert: RunwardenDeletionSlow
        expr: max by (namespace, kind) (runwarden_oldest_deletion_age_seconds) > 7200
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} has been deleting for {{ $value | humanizeDuration }}."
      - alert: RunwardenPolicyFaults
        expr: sum by (namespace, step) (increase(runwarden_policy_faults_total{mode="enforce"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A policy was at fault at the {{ $labels.step }} step, and holds its objects."
      - alert: RunwardenThrottled
        expr: sum by (namespace) (rate(runwarden_hcp_requests_total{code="429"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: HCP answers 429, so something else spends the same user's limit. Lower --tfe-rate-limit.
      - alert: RunwardenBudgetShort
        expr: |
          histogram_quantile(0.9, sum by (namespace, le) (rate(runwarden_hcp_budget_wait_seconds_bucket{priority="urgent"}[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Urgent requests queue for their token's budget. Spread the workspaces over more users' tokens.

# yaml-language-server: $schema=schemas/policy.json

# The steps that this policy is asked: reattach, lock, review, progress, delete, retry, start.
steps: [retry]

# The policy reads these as `input.settings`.
settings:
  limit: 3
  delay: 1m

# With `shadow`, its answers are recorded and never acted on.
mode: enforce

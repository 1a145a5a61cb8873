# yaml-language-server: $schema=schemas/policy.json

# The steps that this policy is asked: reattach, lock, review, progress, delete, retry, start.
steps: [retry]

# Read into the `Settings` struct in src/lib.rs.
settings:
  limit: 3
  delay: 1m

# With `shadow`, its answers are recorded and never acted on.
mode: enforce

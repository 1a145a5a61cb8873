steps: [retry]
settings:
  limit: 5  # retries before a person is needed
  delay: 1m # before the first; it doubles each time

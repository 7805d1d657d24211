telemetry:
  enabled: false
nux:
  enabled: false
# A home has one writer at a time, so further runs may as well wait in the queue.
concurrency:
  runs:
    max_concurrent_runs: 1

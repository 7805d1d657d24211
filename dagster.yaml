telemetry:
  enabled: false
nux:
  enabled: false
retention:
  sensor:
    purge_after_days: 7
  schedule:
    purge_after_days: 90
python_logs:
  python_log_level: WARNING

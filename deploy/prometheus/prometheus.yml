global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts and dashboards expect this job name. With several nodes, list each: counts are per node.
  - job_name: flight-recorder
    authorization:
      # An audit token. A read token sees only its owner, so it is shown no counts.
      credentials_file: /tokens/audit
    static_configs:
      - targets: ["recorder:4318"]

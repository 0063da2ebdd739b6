global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts and dashboards expect this job name. With several nodes, list each: counts are per node.
  - job_name: flight-recorder
    authorization:
      # A read token of the owner `local`. Once there are other owners, counts need an audit token.
      credentials_file: /tokens/read
    static_configs:
      - targets: ["recorder:4318"]

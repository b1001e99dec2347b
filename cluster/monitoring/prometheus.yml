global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  # The screening figures come from the head. Ray's metrics need the cluster's token.
  - job_name: ray
    authorization:
      credentials_file: /run/secrets/ray_token
    static_configs:
      # On KubeRay, sslvnet-head-svc.NAMESPACE:8080.
      - targets: ["ray:8080"]

# One machine with every service. Put the five secrets in deploy/.env; none has a default.
name: sslvnet

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in .env}

services:
  ray:
    image: sslvnet:cpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: ray start --head --block --dashboard-host=0.0.0.0 --metrics-export-port=8080 --disable-usage-stats
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_DEFAULT_REGION: us-east-1
      AWS_EC2_METADATA_DISABLED: "true"
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env}
      SSLVNET_DB: postgresql://sslvnet@postgres/sslvnet
      # Report links name the store as a browser reaches it.
      SSLVNET_LINK_ENDPOINT: http://127.0.0.1:8333
    configs:
      - {source: no_cloud_lookup, target: /home/sslvnet/ray_bootstrap_config.yaml}
    shm_size: 4gb
    ports: ["127.0.0.1:8265:8265"]
    ulimits: {nofile: 65536}
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_started}
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sslvnet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sslvnet]
      interval: 5s
      retries: 24
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:5432:5432"]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for keys, so the others stay inside the container.
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3-keys
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["../cluster/monitoring:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [ray_token]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    configs:
      - {source: datasource, target: /etc/grafana/provisioning/datasources/prometheus.yaml}
      - {source: dashboards, target: /etc/grafana/provisioning/dashboards/sslvnet.yaml}
    volumes: ["../cluster/monitoring/grafana-dashboard.json:/dashboards/sslvnet.json:ro"]
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

configs:
  # With this file present, Ray does not ask cloud metadata addresses where it is.
  no_cloud_lookup:
    content: "{}"
  datasource:
    content: |
      apiVersion: 1
      datasources: [{name: Prometheus, type: prometheus, url: "http://prometheus:9090", isDefault: true}]
  dashboards:
    content: |
      apiVersion: 1
      providers: [{name: sslvnet, options: {path: /dashboards}}]

secrets:
  ray_token:
    environment: RAY_AUTH_TOKEN

volumes:
  postgres:
  s3:
  prometheus:

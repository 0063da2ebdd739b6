# Two nodes on one PostgreSQL. Each has a data folder of its own, for its signing key.
name: flight-recorder-nodes

x-node: &node
  image: flight-recorder
  pull_policy: never
  command: [serve, --config, /etc/flight-recorder/config.toml]
  restart: unless-stopped
  stop_grace_period: 45s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    RECORDER_STORE: postgresql://postgres@postgres/postgres
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    FLIGHT_RECORDER_ADMIN_TOKEN: ${FLIGHT_RECORDER_ADMIN_TOKEN:?set FLIGHT_RECORDER_ADMIN_TOKEN}
  depends_on:
    postgres: { condition: service_healthy }

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
    volumes: ["postgres:/var/lib/postgresql/data"]

  node-1:
    <<: *node
    # The one service that builds the image: builds of the same tag would race.
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes:
      - node-1:/var/lib/flight-recorder
      - ./node.toml:/etc/flight-recorder/config.toml:ro

  node-2:
    <<: *node
    ports: ["127.0.0.1:4327:4317", "127.0.0.1:4328:4318"]
    volumes:
      - node-2:/var/lib/flight-recorder
      - ./node.toml:/etc/flight-recorder/config.toml:ro

volumes:
  postgres:
  node-1:
  node-2:

# Temporal on PostgreSQL with its UI, for one machine:
#   docker compose -f docker-compose.temporal.yml up --wait
name: wherry-temporal

services:
  postgresql:
    image: postgres:16.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:-temporal}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 30

  temporal:
    image: temporalio/auto-setup:1.28.1
    restart: unless-stopped
    depends_on:
      postgresql:
        condition: service_healthy
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgresql
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:-temporal}
      DEFAULT_NAMESPACE_RETENTION: 720h
      # Its sample search attributes would use up the few that SQL visibility allows.
      SKIP_ADD_CUSTOM_SEARCH_ATTRIBUTES: "true"
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default, --address, "temporal:7233"]
      interval: 3s
      retries: 40

  ui:
    image: temporalio/ui:2.39.0
    restart: unless-stopped
    depends_on:
      temporal:
        condition: service_healthy
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8080"]
      interval: 3s
      retries: 20

volumes:
  database:

# Lockgate on PostgreSQL. docs/installing.md says how to start it.
services:
  lockgate:
    build: .
    command: [serve, --bundle, /policies/refunds]
    environment:
      # The database is on Compose's own network, within this machine.
      LOCKGATE_DATABASE: postgres://lockgate:${POSTGRES_PASSWORD:?put it in .env}@postgres/lockgate?sslmode=disable
      LOCKGATE_PUBLIC_URL: http://localhost:8484
      # Safe only while the port below stays on loopback. To publish it further, replace this
      # with LOCKGATE_TLS_CERT and LOCKGATE_TLS_KEY.
      LOCKGATE_BEHIND_TLS_PROXY: "true"
    ports: ["127.0.0.1:8484:8484"]
    volumes:
      - lockgate:/var/lib/lockgate
      - ./examples/refunds:/policies/refunds:ro
    depends_on:
      postgres: {condition: service_healthy}
    # Longer than the 20 seconds that stopping can take.
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: lockgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: during its first start it listens on its socket alone, and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lockgate]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  # It holds the evidence key, without which the database does not open.
  lockgate:
  postgres:

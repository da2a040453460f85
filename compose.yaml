# Lockgate on PostgreSQL. docs/installing.md says how to start it.
services:
  lockgate:
    build: .
    command: [serve, --bundle, /policies/refunds]
    environment:
      LOCKGATE_DATABASE: postgres://lockgate:${POSTGRES_PASSWORD:?put it in .env}@postgres/lockgate
      LOCKGATE_PUBLIC_URL: http://localhost:8484
    # It speaks plain HTTP, so it stays on loopback.
    ports: ["127.0.0.1:8484:8484"]
    volumes:
      - lockgate:/var/lib/lockgate
      - ./examples/refunds:/policies/refunds:ro
    depends_on:
      postgres: {condition: service_healthy}
    # Longer than the ten seconds that requests get to finish.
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

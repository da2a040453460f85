FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# The roots are for PostgreSQL, connections and webhooks, and curl is for the health check.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates curl \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --system --uid 10001 lockgate \
  && install --directory --owner lockgate --mode 0700 /var/lib/lockgate
COPY --from=build /src/target/release/lockgate /src/target/release/lockgate-hook /usr/local/bin/
USER 10001
# It starts only with LOCKGATE_TLS_CERT and LOCKGATE_TLS_KEY, or with LOCKGATE_BEHIND_TLS_PROXY=true.
ENV LOCKGATE_LISTEN=0.0.0.0:8484 LOCKGATE_DATA=/var/lib/lockgate
VOLUME /var/lib/lockgate
EXPOSE 8484
# Either scheme. The certificate is not for this address, and the check sends no token.
HEALTHCHECK --start-period=30s CMD curl --fail --silent http://127.0.0.1:8484/readyz \
  || curl --fail --silent --insecure https://127.0.0.1:8484/readyz
ENTRYPOINT ["lockgate"]
CMD ["serve"]

# From the repository's root: docker build -f deploy/Dockerfile -t sluice .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
# npm only says which registry has ClickHouse. To use another, pass --build-arg NPM_CONFIG_REGISTRY=URL.
ARG NPM_CONFIG_REGISTRY
RUN apt-get update && apt-get install -y --no-install-recommends npm
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache \
    GOARCH=$TARGETARCH make build && go run ./deploy/clickhouse linux/$TARGETARCH bin

# Sluice loads embedded ClickHouse through glibc, so the image cannot be empty. curl is for health checks.
FROM debian:13-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/sluice \
    && ln -s ../lib/sluice/sluice /usr/bin/sluice
COPY --from=build /src/bin /usr/lib/sluice
USER 10001:10001
ENV SLUICE_DATA=/var/lib/sluice/data XDG_CACHE_HOME=/var/lib/sluice/cache
# OpenWire takes the host of STOMP. Its address is not named, so that the image still starts where 61616 is taken.
ENV SLUICE_STOMP=0.0.0.0:61613 SLUICE_AMQP=0.0.0.0:5672 SLUICE_HTTP=0.0.0.0:8161
VOLUME /var/lib/sluice
EXPOSE 61616 61613 5672 8161 7000
ENTRYPOINT ["sluice"]
CMD ["up"]

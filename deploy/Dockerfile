# One image for the broker, workers, gateways and followers. From the project's root:
#
#   docker build -f deploy/Dockerfile -t freshet:0.1.0 .

FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /source
WORKDIR /source
# The package knows which libraries the program needs, so they are listed nowhere else.
RUN make && cpack --config build/CPackConfig.cmake -B build

FROM debian:12-slim
RUN --mount=from=build,source=/source/build,target=/build \
    apt-get update && apt-get install -y --no-install-recommends /build/freshet_*.deb \
    && rm -r /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/freshet /etc/freshet
USER 10001:10001
# The data is one folder down, so that backups and a file system's lost+found fit beside it.
ENV FRESHET_DATA=/var/lib/freshet/data \
    FRESHET_CREDS=/var/lib/freshet/data/admin.creds \
    FRESHET_LISTEN=tcp://0.0.0.0:7410 \
    FRESHET_WORKER_PORT=7412
VOLUME /var/lib/freshet
# Clients and remote workers. Both are encrypted, and admit only known keys.
EXPOSE 7410 7412
ENTRYPOINT ["freshet"]
CMD ["serve"]

# A broker, two remote workers and a gateway, published on this host's loopback only.
#
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec broker freshet top
#   docker compose -f deploy/compose.yaml up --detach --scale worker=4
#
# README.md says how to add a follower of PostgreSQL.
name: freshet

x-common: &common
  image: freshet:0.1.0
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # A worker takes up to 20 s to hand its views over.
  stop_grace_period: 30s
  ulimits:
    nofile: 524288

x-member: &member
  <<: *common
  volumes: ["creds:/etc/freshet:ro"]
  depends_on:
    creds: {condition: service_completed_successfully}

services:
  broker:
    <<: *common
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --workers, "0"]
    volumes: ["data:/var/lib/freshet"]
    ports: ["127.0.0.1:7410:7410"]
    healthcheck:
      test: [CMD, freshet, status]
      interval: 5s
      timeout: 5s
      start_period: 5m

  # Writes the creds files by which the others join, once.
  creds:
    <<: *common
    restart: "no"
    entrypoint: [sh, -c]
    command:
      - cd /etc/freshet &&
        (test -e fleet.creds || freshet creds fleet --rights operator --host broker) &&
        (test -e follower.creds || freshet creds follower --rights admin --host broker)
    volumes: ["data:/var/lib/freshet", "creds:/etc/freshet"]
    depends_on:
      broker: {condition: service_healthy}

  # Each keeps its copy of the data in the image's anonymous volume.
  worker:
    <<: *member
    command: [worker, --join, /etc/freshet/fleet.creds]
    deploy: {replicas: 2}

  gateway:
    <<: *member
    command: [gateway, --join, /etc/freshet/fleet.creds, --http, "0.0.0.0:7411", --http-public, "1"]
    ports: ["127.0.0.1:7411:7411"]

  # Only with --profile postgres. The password comes from the environment, not the command line.
  follower:
    <<: *member
    profiles: [postgres]
    command: [follow-postgres, --creds, /etc/freshet/follower.creds, --dsn, "${DSN:-}"]
    environment: [PGPASSWORD]

volumes:
  data:
  creds:

# On top of docker-compose.yml: use a Linux agy from this machine, and download none.
services:
  api: &without-agy
    build: &build
      target: simulated
  cli: *without-agy
  worker:
    build: *build
    volumes:
      - type: bind
        source: ${AGY_BINARY:?set AGY_BINARY in .env to the path of a Linux agy}
        target: /usr/local/bin/agy
        read_only: true
        bind: {create_host_path: false}

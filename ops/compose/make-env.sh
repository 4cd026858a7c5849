#!/bin/sh
# Writes .env in the current folder, with new secrets that only you can read. It never replaces one.
set -eu
if [ -e .env ]; then
    echo ".env exists already, and was left as it is." >&2
    exit 1
fi

secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
user_id=$(id -u)
[ "$user_id" != 0 ] || user_id=1000

umask 077
cat >.env <<END
REDIS_PASSWORD=$(secret)
AGYPOOL_TOKEN=$(secret)
AGYPOOL_METRICS_TOKEN=$(secret)
GRAFANA_PASSWORD=$(secret)
USER_ID=$user_id
END
echo "Wrote .env. Add AGYPOOL_AUTH to it, or AGYPOOL_STACK=simulated."

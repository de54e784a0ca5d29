#!/bin/sh
set -eu
PATH=/usr/lib/postgresql/15/bin:$PATH
cd postgres
rm -rf data
export PGHOST="$PWD" PGDATABASE=postgres
initdb --no-sync --auth trust data
postgres -D data -h '' -k "$PWD" -F &
trap 'kill $!; wait' EXIT
until pg_isready --quiet; do
    kill -0 $!
    sleep 0.05
done
pgbench --initialize --quiet
pgbench --transactions 2000

#!/bin/sh
set -eu
redis-server --port 0 --unixsocket redis.sock --save '' &
trap 'kill $!; wait' EXIT
until [ -S redis.sock ]; do
    kill -0 $!
    sleep 0.05
done
redis-benchmark -q -s redis.sock -t set,get,lpush,zadd -r 10000 -P 16 -n 200000

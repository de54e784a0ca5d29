#!/bin/sh
# Debian's package has the standard library built, so only this one is compiled.
set -eu
rm -rf go-cache
GOCACHE=$PWD/go-cache GOENV=off GOFLAGS='' GOPROXY=off go build -gcflags=-B go/types

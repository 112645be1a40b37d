#!/bin/sh
# go.sh build|test SOURCE PROGRAM [CACHE] compiles one file.
# go.sh fill CACHE [PACKAGE] compiles the usual part of the standard library, which Go 1.20 stopped
# shipping, and PACKAGE if it is installed.
set -eu

# Packages come from the distribution's golang-*-dev, since there is no network.
export GOPATH="${GOPATH:-/usr/share/gocode}" GO111MODULE="${GO111MODULE:-auto}"
export GOTOOLCHAIN=local CGO_ENABLED=0 GOFLAGS="${GOFLAGS:--buildvcs=false}"

if [ "$1" = fill ]; then
    export GOCACHE="$PWD/$2"
    if [ -n "${3:-}" ] && [ -d "$GOPATH/src/$3" ]; then
        go build "$3"
    fi
    exec go build bufio bytes container/... crypto/md5 crypto/sha256 \
        encoding/json fmt math/... os reflect regexp sort strconv strings sync testing \
        testing/internal/testdeps time unicode/...
fi

# Go must write to its cache, so it gets a private one of links into the shared one.
GOCACHE=$(mktemp -d)
export GOCACHE
if [ -n "${4:-}" ]; then
    cp -Rs "$4"/?? "$GOCACHE" 2>/dev/null || true
fi
if [ "$1" = test ]; then
    exec go test -c -vet=off -ldflags='-s -w' -o "$3" "$2"
fi
exec go build -ldflags='-s -w' -o "$3" "$2"

#!/usr/bin/env bats
# What of --push needs no receiver that decodes. tests/push has the rest.
# shellcheck disable=SC2030,SC2031 # a test's variables are meant for it alone

load helpers/common
load helpers/store

unset "${!OTEL_@}" WHOLESTACK_PUSH_TOKEN WHOLESTACK_PUSH_HEADER

# refuses STATUS REGEX COMMAND...: and shows no secret.
refuses() {
    run_tool env "${@:3}" -- true
    expect_error "$1" "$2"
    expect_no_line log hunter
}

@test "a wrong option or variable of --push is named, without its secrets" {
    start_scripted_server 200
    refuses 2 'give --push a URL' profile --push-format parca
    refuses 2 'use otlp, pyroscope or parca' profile --push "$URL" --push-format jaeger
    refuses 2 'starts with http://' offcputime --push "me:hunter2@${URL#*//}"
    refuses 2 'gRPC is not spoken' walltime --push "grpc://${URL#*//}"
    refuses 2 'makes no reports' memleak -t --push "$URL"
    refuses 2 'is for OTLP' profile --push env --push-format parca
    refuses 1 'needs OTEL_EXPORTER_OTLP_ENDPOINT' profile --push env
    refuses 1 'cannot read the file for --push-token-file' profile --push "$URL" --push-token hunter2
    echo hunter2 | iconv -t UTF-16 >token
    refuses 1 'save it as UTF-8' profile --push "$URL" --push-token-file token
    refuses 1 'goes in --push-token-file' WHOLESTACK_PUSH_HEADER=hunter2 profile --push "$URL"

    export OTEL_EXPORTER_OTLP_ENDPOINT=$URL
    refuses 1 'gRPC is not spoken' OTEL_EXPORTER_OTLP_PROTOCOL=grpc profile --push env
    refuses 1 'in milliseconds' OTEL_EXPORTER_OTLP_TIMEOUT=10s profile --push env
    refuses 1 'use gzip or none' OTEL_EXPORTER_OTLP_COMPRESSION=zstd profile --push env
    refuses 1 'name=value' OTEL_EXPORTER_OTLP_HEADERS=hunter2 profile --push env
    refuses 1 'name=value' OTEL_EXPORTER_OTLP_HEADERS=a=hunter2%0Ab:c profile --push env
    refuses 1 'CLIENT_KEY names' OTEL_EXPORTER_OTLP_CLIENT_KEY=hunter2 profile --push env
    expect_equal 1 "$(wc -l <requests)"
}

@test "a proxy's password is not shown" {
    start_scripted_server 200
    no_proxy='' NO_PROXY='' http_proxy=ftp://me:hunter2@${URL#*//} run_tool offcputime --push "$URL" -- sleep 0.05
    expect_status 1
    expect_line log 'is held up: .*proxy'
    expect_no_line log hunter
}

@test "libcurl is loaded only by a run that pushes" {
    start_scripted_server 200
    export OTEL_EXPORTER_OTLP_ENDPOINT=$URL
    # shellcheck disable=SC2016
    local maps=(sh -c 'cat /proc/$PPID/maps >maps')

    succeed profile -- "${maps[@]}"
    expect_line maps libbpf
    expect_no_line maps libcurl
    run_tool profile --push env -- "${maps[@]}"
    expect_line maps libcurl
}

@test "--push-format chooses the store's own path, and a run whose push is refused fails" {
    start_scripted_server 404
    for format in pyroscope parca; do
        run_tool offcputime --push "$URL" --push-format $format -- sleep 0.05
        expect_status 1
        expect_line log 'answered 404 with /.*/(Push|writeraw) added to the URL: as scripted; check --push-format'
    done
    expect_line requests '^POST /push.v1.PusherService/Push 404 [1-9]'
    expect_line requests '^POST /api/profiles/writeraw 404 [1-9]'
}

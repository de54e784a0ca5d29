#!/usr/bin/env bats
# What is sent. stores.py holds each request to its store's rules, and lists the samples.

load receiver

STORES=("$BUILD/otlp-bindings/bin/python3" -B "$BATS_TEST_DIRNAME/stores.py")

start_store() {
    start "${STORES[@]}" 2>store.log
    wait_until test -s port
    URL=http://127.0.0.1:$(<port)
}

# decode FILE...
decode() {
    "${STORES[@]}" "$@" >samples
}

# distinct FILTER: prints what it gives for the samples, each result once.
distinct() {
    jq -rc "$1" samples | sort -u
}

# Adds up equal stacks.
merged() {
    perl -ne '/(.*) (\d+)$/ and $sum{$1} += $2; END { print "$_ $sum{$_}\n" for sort keys %sum }'
}

sample_stacks() {
    jq -r '"\(.stack) \(.value)"' samples | merged
}

@test "each protocol has the folded report's stacks, and the host and service" {
    start_store
    local format
    for format in otlp pyroscope parca; do
        run_tool profile -f -F "$RATE" --interval 1h --push "$URL" --push-format $format -- "$FIXTURES/chain" 100
        expect_status 0
        decode ./*.$format
        expect_line samples 'main;outer;middle;inner;burn'
        expect_equal "$(sed -E 's/^[^;]*;//' report | merged)" "$(sample_stacks)"
        expect_equal "chain $HOSTNAME" "$(distinct 'select(.stack | test("burn")) | .resource |
            "\(."service.name" // .service_name) \(."host.name" // .host_name)"')"
        expect_equal null "$(distinct '.labels | .tid // .cpu // ."thread.id" // ."cpu.logical_number"')"
    done
}

@test "each tool's profile has the type under which the stores file it" {
    start_store
    local format tool otlp own
    while read -r tool otlp own; do
        for format in otlp pyroscope; do
            # shellcheck disable=SC2016
            run_tool "$tool" --push "$URL" --push-format $format -- perl -e '$x += $_ for 1..3e6; select $a, $a, $a, 0.05'
            expect_status 0
        done
        decode ./*.otlp ./*.pyroscope
        expect_equal "$(printf '%s\n' "$otlp" "$own" | sort)" "$(distinct .type)"
        rm ./*.otlp ./*.pyroscope
    done <<END
offcputime off_cpu:nanoseconds:: off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds
walltime wall:nanoseconds:wall:nanoseconds wall:wall:nanoseconds:wall:nanoseconds
END
}

@test "a report beyond a store's limits is split, and nothing is dropped" {
    start_store
    local format many marked count type
    while read -r format many marked count type; do
        run_tool memleak --push "$URL" --push-format "$format" -- "$FIXTURES/many_leaks" "$many"
        expect_status 0
        decode ./*."$format"
        expect_equal "$type" "$(distinct .type)"
        expect_equal "$(closing pushed)" "$(jq .value samples | total -)"
        expect_equal "$count" "$(grep -c "$marked" samples)"
    done <<END
parca stacks branch 18000 memory:inuse_space:bytes:space:bytes
pyroscope names _long 100 memory:inuse_space:bytes:space:bytes
otlp names _long 100 inuse_space:bytes:memory:bytes
END
}

@test "an OTLP file has the process's own service, its trace, its labels and its build ids" {
    local program=$FIXTURES/labels/otel hash before=$EPOCHSECONDS
    OTEL_SERVICE_NAME=outer run_tool profile -F "$RATE" -o cpu.otlp -- "$program" serve
    expect_status 0
    decode cpu.otlp
    expect_equal "samples:count:cpu:nanoseconds $((1000000000 / RATE))" "$(distinct '"\(.type) \(.period)"')"
    expect_between "$before" "$EPOCHSECONDS" "$(distinct '.until | floor')"
    expect_equal 0 "$(distinct '.profile."wholestack.lost" // empty')"
    sed -i '/main;burn/!d' samples
    sed -i '/"link": null/d' samples # from before the tool had found the variable
    expect_equal 4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7 "$(distinct .link)"
    expect_equal '{"tenant":"caf\\xe9","thread.name":"otel"}' "$(distinct .labels)"
    expect_equal 'checkout otel number' "$(distinct '.resource |
        "\(."service.name") \(."process.executable.name") \(."process.pid" | type)"' | grep -v '^outer ')"
    expect_equal native "$(distinct '.frame_types[]' | grep -vx kernel)"

    hash=$({
        head -c 4096 "$program"
        tail -c 4096 "$program"
        perl -e 'print pack "Q>", -s shift' "$program"
    } | sha256sum)
    expect_equal "$(readelf -n "$program" | awk '/Build ID/ { print $3 }') ${hash:0:32}" \
        "$(distinct '.files | to_entries[] | select(.key | endswith("/otel")).value |
            "\(."process.executable.build_id.gnu") \(."process.executable.build_id.htlhash")"')"
}

@test "processes that have ended keep their services, and nothing else of their environment is sent" {
    fixture_as unnamed chain
    # shellcheck disable=SC2016
    OTEL_RESOURCE_ATTRIBUTES=' team = a%2Cb ,host.name=given' run_tool profile -F "$RATE" -o cpu.otlp -- sh -c '
        PASSWORD=hunter2 OTEL_SERVICE_NAME=first "$0" 1000
        OTEL_RESOURCE_ATTRIBUTES=key=hunter2,service.name=sec%6Fnd "$0" 1000
        ./unnamed 100 # hunter2' "$FIXTURES/chain"
    expect_status 0
    decode cpu.otlp
    expect_equal $'first\nsecond\nunnamed' "$(distinct 'select(.stack | test("burn")).resource."service.name"')"
    expect_equal 'a,b given' "$(distinct '.resource | "\(.team) \(."host.name")"')"
    expect_no_line cpu.otlp hunter2
}

@test "running servers keep their services, though their titles have overwritten their environments" {
    local pids
    cat >nginx.conf <<<"daemon off; pid $PWD/nginx.pid; error_log stderr; events {}"
    start env -i OTEL_SERVICE_NAME=front "$(command -v nginx)" -e stderr -c "$PWD/nginx.conf"
    pids=$!
    wait_until pgrep -P "$pids" -f 'worker process' >/dev/null
    pids+=,$(pgrep -P "$pids")
    start env -i OTEL_RESOURCE_ATTRIBUTES=service.name=cache "$(command -v redis-server)" --port 0 \
        --unixsocket socket --save '' >redis.log
    pids+=,$!
    wait_until grep -qi 'ready to accept' redis.log
    run_tool offcputime -p "$pids" -o waits.otlp 0.1
    decode waits.otlp
    expect_equal $'cache\nfront' "$(distinct '.resource."service.name"')"
    expect_equal 3 "$(distinct '.resource."process.pid"' | wc -l)"
}

@test "a pod and its container are told by the cgroup, and our own variable names a service that has no name" {
    local uid=0c5d7e1a-93b2-4f6e-8a41-5b7c9d2e3f40 id folder
    id=$(sha256sum </dev/null | cut -c -64)
    make_cgroup
    folder=$CGROUP/kubepods-burstable-pod${uid//-/_}.slice/cri-containerd-$id.scope
    mkdir -p "$folder"
    OTEL_SERVICE_NAME=ours run_tool profile -F "$RATE" --labels tid -o cpu.otlp -- \
        "${IN_CGROUP[@]}" "$folder" env -u OTEL_SERVICE_NAME "$FIXTURES/chain" 100
    decode cpu.otlp
    expect_equal "ours $uid $id thread.id" "$(distinct 'select(.stack | test("burn")) |
        "\(.resource | "\(."service.name") \(."k8s.pod.uid") \(."container.id")") \(.labels | keys[])"')"
}

@test "malformed resource attributes are refused before the run" {
    OTEL_RESOURCE_ATTRIBUTES=share=100% run_tool profile -o cpu.otlp -- touch ran
    expect_error 1 'OTEL_RESOURCE_ATTRIBUTES is malformed'
    [[ ! -e ran ]]
}

@test "a stack that is cut short says so, and a large recording becomes several profiles" {
    run_tool profile -F "$RATE" -U --max-depth 2 -o cpu.otlp -- "$FIXTURES/chain" 100
    decode cpu.otlp
    expect_line samples '"\[truncated[^;]*;inner;burn"'
    seq -f 'main;f%g 3' 16001 >wide.folded
    run_tool symbolize wide.folded -o wide.otlp
    decode wide.otlp
    expect_equal "$(merged <wide.folded)" "$(sample_stacks)"
}

@test "a pprof file's mappings are numbered in their order, as Parca demands" {
    run_tool profile -F "$RATE" -o cpu.pb.gz -- dd if=/dev/zero of=/dev/null bs=1M count=3000
    decode cpu.pb.gz
    expect_line samples '"root_file": "[^"]*/dd"'
}

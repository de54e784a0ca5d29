#!/usr/bin/env bats
# symupload and servers, each the test's own, on loopback.

load helpers/common
load helpers/store

TOKEN=hunter2-0123456789

expect_no_secret() {
    expect_no_line log hunter
    expect_no_line report hunter
}

@test "nginx takes the uploads, and debuginfod-find, gdb and our tools fetch them" {
    built c go
    start_nginx http
    succeed symupload --to "$URL/" --whole build/c
    succeed symupload --to "$URL" --upload-gopclntab go
    export DEBUGINFOD_URLS=$URL DEBUGINFOD_CACHE_PATH=$PWD/cache
    cmp "$(debuginfod-find executable ./c)" build/c
    rm -r build cache
    cmp "$(debuginfod-find debuginfo ./c)" "$(entry c)/debuginfo"

    rm -r cache
    succeed gdb -nx -batch -iex 'set debuginfod enabled on' -ex 'info line outer' c
    expect_line report '^Line [0-9]+ of ".*sealed.c"'
    expect_no_line log 'warning|BFD'

    rm -r cache
    echo "$(raw_frame "$SEALED/c" leaf);[go+$(symbol_offset "$SEALED/go" main.leaf)@go:$(go tool buildid go)] 1" >raw
    succeed symbolize raw
    expect_line report '^leaf;main.leaf 1$'
    rm -r cache
    succeed stackcount -f ./c:leaf -- ./c
    expect_equal 7 "$(samples 'main;outer;middle;leaf$')"
}

@test "the server is asked first, and gets only what is better" {
    built c
    start_nginx http
    succeed symupload --to "$URL" --dry-run build
    expect_no_line requests PUT
    succeed symupload --to "$URL" --upload-dynamic-symbols c
    succeed symupload --to "$URL" build
    expect_source c debug_info
    succeed symupload --to "$URL" build
    succeed symupload --to "$URL" --upload-dynamic-symbols c
    expect_line report 'the store has debug_info$'
    expect_equal 4 "$(grep -c PUT requests)"
}

@test "an entry without metadata is ranked by what it holds, and completed" {
    built c
    start_nginx http
    install -D c "$(entry c)/debuginfo"
    strip --strip-debug -o with-table build/c
    succeed symupload --to "$URL" with-table
    expect_line report 'symbol_table, in place of dynamic_symbol_table$'
    rm "$(entry c)"/*
    cp build/c "$(entry c)/debuginfo"
    succeed symupload --to "$URL" with-table
    expect_source c debug_info
    cmp build/c "$(entry c)/debuginfo"
}

@test "a refusal names the file and the answer, and does not stop the others" {
    start_nginx http 'client_max_body_size 100k;'
    run_tool symupload --to "$URL" "$SEALED/go" "$SEALED/c"
    expect_status 1
    expect_line log "/go: PUT $URL/buildid/[0-9a-f]+/debuginfo: .* 413.*Too Large"
    expect_line log '1 uploaded, 0 skipped, 1 failed'
    expect_equal 1 "$(grep -c ' 413$' requests)"
    expect_store_names "$SEALED/c" leaf
}

@test "a token or header comes from a file or the environment" {
    start_nginx http "if (\$http_authorization != 'Bearer $TOKEN') { return 401; }"
    run_tool symupload --to "$URL" "$SEALED/c"
    expect_status 1
    expect_line log '401.*SYMUPLOAD_TOKEN'
    printf '\xef\xbb\xbf%s\r\n' $TOKEN >token
    printf 'X-Team: a\r\nAuthorization: Bearer %s\r\n' $TOKEN >headers
    succeed symupload --to "$URL" --token-file token "$SEALED/c"
    succeed symupload --to "$URL" --header-file headers "$SEALED/c++"
    SYMUPLOAD_TOKEN=$TOKEN succeed symupload --to "$URL" "$SEALED/fixed"
    SYMUPLOAD_HEADER="Authorization: Bearer $TOKEN" succeed symupload --to "$URL" "$SEALED/no-id"
    expect_no_secret
    expect_equal 8 "$(find store -type f | wc -l)"
}

@test "no secret is printed, wherever it was put and whatever the server repeats" {
    refused() {
        run_tool "$@" "$SEALED/c"
        expect_status 1 2>/dev/null || expect_status 2
        expect_no_secret
    }
    start_scripted_server echo echo echo echo
    refused env SYMUPLOAD_TOKEN=hunter20123456789 symupload --to "$URL"
    expect_line log 'answered 401'
    refused env 'SYMUPLOAD_HEADER=X-Key: hunter20123456789 v2' symupload --to "$URL"
    refused symupload --to "$URL?key=hunter20123456789"
    refused symupload --to "${URL/\/\////me:$TOKEN@}"
    expect_equal 4 "$(grep -c ' echo ' requests)"
    refused symupload --to "${URL/\/\////127.0.0.1:$TOKEN?@}"
    refused env SYMUPLOAD_HEADER=$TOKEN symupload --to "$URL"
    refused env "SYMUPLOAD_TOKEN=Bearer $TOKEN" symupload --to "$URL"
    refused symupload --to "$URL" --token $TOKEN
    refused symupload --to "$URL" --header "X-Key: $TOKEN"
}

@test "a redirect is not followed, and a login page is not taken for a store" {
    # shellcheck disable=SC2016
    start_nginx http 'if ($http_x_moved) { return 307 /elsewhere; } default_type text/html; types {} return 200 "<p>Log in";'
    SYMUPLOAD_HEADER='X-Moved: yes' run_tool symupload --to "$URL" "$SEALED/c"
    expect_status 1
    expect_line log 'answered 307'
    run_tool symupload --to "$URL" "$SEALED/c"
    expect_status 1
    expect_line log 'a web page'
    expect_no_line requests 'elsewhere|PUT'
}

@test "429, 5xx and a dropped connection are retried with the whole file, a bounded number of times" {
    start_scripted_server 429 201 drop 201 503 503
    succeed symupload --to "$URL" "$SEALED/c"
    expect_equal '429 201 drop 201' "$(awk '/^PUT/ { print $3 }' requests | xargs)"
    expect_equal 2 "$(awk '/^PUT/ && $4 { print $2, $4 }' requests | uniq | wc -l)"
    run_tool symupload --to "$URL" --retries 1 "$SEALED/c"
    expect_status 1
    expect_line log 'answered 503: as scripted'
    expect_equal 6 "$(grep -c ^PUT requests)"
}

@test "a server that stalls is given up, and is not waited for file after file" {
    start_scripted_server stall stall stall
    run_tool symupload --to "$URL" --timeout 1 "$SEALED"/{c,c++,fixed,no-id}
    expect_status 1
    expect_equal 3 "$(grep -c 'raise --timeout' log)"
    expect_line log 'no-id: not tried'
}

@test "certificates are checked" {
    make_certificate other
    start_nginx https
    run_tool symupload --to "$URL" "$SEALED/c"
    expect_status 1
    expect_line log 'certificate.*--cacert'
    run_tool symupload --to "$URL" --cacert other.pem "$SEALED/c"
    expect_status 1
    expect_line log certificate
    expect_empty requests
    succeed symupload --to "$URL" --cacert server.pem "$SEALED/c"
    expect_source "$SEALED/c" debug_info
}

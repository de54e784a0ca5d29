# For the tests of symbolize and symupload, on the programs of fixtures/sealed.mk.

export SEALED=$FIXTURES/sealed no_proxy='*'
unset SYMUPLOAD_TOKEN SYMUPLOAD_HEADER

# built NAME...: puts those programs in build/, and stripped ones in the working directory.
built() {
    local name
    mkdir -p build
    for name; do
        cp "$SEALED/$name" build/
        strip -o "$name" "build/$name"
    done
}

# Clears e_shoff, e_shnum and e_shstrndx.
drop_section_headers() {
    perl -0777 -i -pe 'substr($_, 40, 8) = "\0" x 8; substr($_, 60, 4) = "\0" x 4' "$1"
}

id_of() {
    readelf --notes "$1" 2>/dev/null | sed -n 's/.*Build ID: //p'
}

# entry FILE: prints its folder in ./store.
entry() {
    echo "store/buildid/$(id_of "$1")"
}

# raw_frame FILE FUNCTION: prints the frame for its first instruction.
raw_frame() {
    echo "[${1##*/}+$(symbol_offset "$1" "$2")@$(id_of "$1")]"
}

# succeed COMMAND...
succeed() {
    run_tool "$@"
    expect_status 0
}

# upload ARG...: publishes to ./store.
upload() {
    succeed symupload --to store "$@"
}

# expect_source FILE SOURCE: by its metadata in ./store.
expect_source() {
    expect_equal "$2" "$(jq -r .symbol_source "$(entry "$1")/metadata.json")"
}

# expect_store_names FILE FUNCTION
expect_store_names() {
    expect_equal "$2 1" "$(echo "$(raw_frame "$1" "$2") 1" | symbolize -q --no-inline -s store)"
}

# start_scripted_server ANSWER...: see fixtures/sealed/server.pl. Sets $URL; its log is the file `requests`.
start_scripted_server() {
    start perl "$BATS_TEST_DIRNAME/../fixtures/sealed/server.pl" "$@" >requests
    wait_until test -s requests
    URL=http://127.0.0.1:$(head -n 1 requests)
}

# make_certificate NAME: NAME.pem is for 127.0.0.1, and signs itself.
make_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$1.key" -out "$1.pem" \
        -subj "/CN=$1" -addext subjectAltName=IP:127.0.0.1 2>/dev/null
}

# start_nginx http|https [DIRECTIVES]: serves ./store at $URL, with WebDAV. Its log is the file `requests`.
start_nginx() {
    local port tls=
    port=$(perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1")->sockport')
    if [[ $1 == https ]]; then
        make_certificate server
        tls='ssl; ssl_certificate server.pem; ssl_certificate_key server.key'
    fi
    cat >nginx.conf <<END
daemon off; master_process off; pid nginx.pid;
events {}
http {
    log_format brief '\$request_method \$uri \$status';
    access_log requests brief;
    client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
    uwsgi_temp_path spool; scgi_temp_path spool;
    client_max_body_size 0;
    server {
        listen 127.0.0.1:$port $tls;
        root .;
        location /store/ { dav_methods PUT; create_full_put_path on; ${2-} }
    }
}
END
    start nginx -p "$PWD/" -c nginx.conf -e nginx.log
    wait_until test -s nginx.pid
    export URL=$1://127.0.0.1:$port/store
}

# "${AS_NOBODY[@]}" COMMAND...: the folders above the working directory may be closed to that user.
# shellcheck disable=SC2034
AS_NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps -all)

# OpenTelemetry's hash of a file.
content_hash() {
    { head -c 4096 "$1"; tail -c 4096 "$1"; perl -e 'print pack "Q>", -s shift' "$1"; } | sha256sum | cut -c -32
}

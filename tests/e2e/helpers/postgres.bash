# A Postgres server for one test. Its pid is in $POSTGRES.

free_port() {
    perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1")->sockport'
}

# Postgres refuses to run as root, and needs a way to its directory from the root.
start_postgres() {
    local bin=(/usr/lib/postgresql/*/bin) directory=$PWD
    while chmod o+x "$directory" && [[ $directory != "$BATS_RUN_TMPDIR" ]]; do directory=${directory%/*}; done
    install -d -o 65534 data
    export PGHOST=127.0.0.1 PGUSER=shop PGDATABASE=postgres PGPORT
    PGPORT=$(free_port)
    "${AS_NOBODY[@]}" "${bin[-1]}/initdb" --no-sync --auth trust --username shop data >/dev/null
    start "${AS_NOBODY[@]}" "${bin[-1]}/postgres" -D data -h 127.0.0.1 -k '' -F -c dynamic_shared_memory_type=mmap 2>postgres.log
    POSTGRES=$!
    wait_until pg_isready --quiet
    psql -qX -c 'CREATE TABLE stock AS SELECT 9 AS count'
}

# Its children leave its process group.
teardown() {
    [[ -z ${POSTGRES-} ]] || { kill -QUIT "$POSTGRES" && wait "$POSTGRES"; } || true
    kill_started_processes
    [[ -n ${BATS_TEST_COMPLETED-} ]] || show_tool_output
}

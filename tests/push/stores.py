"""Holds requests to the rules of the stores that they are for, and prints a line of JSON for each sample.

  stores.py FILE...   each is named for its kind: .otlp, .pyroscope, .parca, or .gz for a pprof file
  stores.py           a server on loopback, which keeps each body in such a file; it writes `port` first

OTLP is decoded by OpenTelemetry's bindings, and its rules are those of profiles.proto. The others' are from
Pyroscope's pkg/validation and Parca's pkg/normalizer.
"""

import base64
import gzip
import json
import re
import sys
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, Iterator

from google.protobuf import empty_pb2, unknown_fields  # type: ignore
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service  # type: ignore

Sample = dict[str, Any]
MAX_SAMPLES = 16000
MAX_SIZE = 4 << 20
LABEL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
KINDS = {
    ("/v1development/profiles", "application/x-protobuf"): "otlp",
    ("/push.v1.PusherService/Push", "application/proto"): "pyroscope",
    ("/api/profiles/writeraw", "application/json"): "parca",
}


def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    assert len(dict(pairs)) == len(pairs), f"a key comes twice in {pairs}"
    return dict(pairs)


def value_of(value: Any) -> Any:
    return getattr(value, value.WhichOneof("value"))


class Table:
    """One of the dictionary's. It starts with its zero value, and has no entry twice or in vain."""

    def __init__(self, entries: Any, zero: Any) -> None:
        self.entries = entries
        self.unused = set(range(1, len(entries)))
        encoded = [entry if isinstance(entry, str) else entry.SerializeToString() for entry in entries]
        assert encoded[0] == zero
        assert len(set(encoded)) == len(encoded)

    def __getitem__(self, index: int) -> Any:
        self.unused.discard(index)
        return self.entries[index]


def read_otlp(body: bytes) -> Iterator[Sample]:
    request = service.ExportProfilesServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size <= MAX_SIZE
    strings = Table(request.dictionary.string_table, "")
    links = Table(request.dictionary.link_table, b"\x0a\x10" + bytes(16) + b"\x12\x08" + bytes(8))
    mappings, locations, functions, attributes, stacks = tables = [
        Table(getattr(request.dictionary, f"{name}_table"), b"")
        for name in ("mapping", "location", "function", "attribute", "stack")
    ]

    def attributes_of(owner: Any) -> dict[str, Any]:
        return unique([(strings[attributes[i].key_strindex], value_of(attributes[i].value)) for i in owner.attribute_indices])

    def describe(location: Any) -> tuple[list[str], str, str, dict[str, Any]]:
        mapping = mappings[location.mapping_index]
        assert not location.mapping_index or mapping.memory_start <= location.address < mapping.memory_limit
        own = [functions[line.function_index] for line in location.lines]
        names = [(strings[function.name_strindex], strings[function.filename_strindex])[0] for function in own]
        kind = attributes_of(location).get("profile.frame.type", "")
        return names, kind, strings[mapping.filename_strindex], attributes_of(mapping)

    described = [describe(location) for location in locations.entries]
    for resource in request.resource_profiles:
        labels = unique([(pair.key, value_of(pair.value)) for pair in resource.resource.attributes])
        for profile in (profile for scope in resource.scope_profiles for profile in scope.profiles):
            assert 0 < len(profile.samples) <= MAX_SAMPLES
            types = (profile.sample_type, profile.period_type)
            for sample in profile.samples:
                indices = list(stacks[sample.stack_index].location_indices)
                locations.unused.difference_update(indices)
                frames = [described[index] for index in indices]
                link = links[sample.link_index]
                (value,) = sample.values
                yield {
                    "resource": labels,
                    "type": ":".join(f"{strings[t.type_strindex]}:{strings[t.unit_strindex]}" for t in types),
                    "period": profile.period,
                    "until": (profile.time_unix_nano + profile.duration_nano) / 1e9,
                    "profile": attributes_of(profile),
                    "labels": attributes_of(sample),
                    "link": f"{link.trace_id.hex()}-{link.span_id.hex()}" if sample.link_index else None,
                    "stack": ";".join(name for frame in frames[::-1] for name in frame[0][::-1]),
                    "frame_types": sorted({frame[1] for frame in frames}),
                    "files": {frame[2]: frame[3] for frame in frames},
                    "value": value,
                }
    assert not any(table.unused for table in [strings, links, *tables])


def fields(message: bytes) -> dict[int, list[Any]]:
    """By their numbers, for messages that have no bindings here."""
    result = defaultdict(list)
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message)):
        result[field.field_number].append(field.data)
    return result


def packed(data: bytes) -> list[int]:
    if data.isascii():
        return list(data)
    numbers = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", data)
    return [sum((byte & 127) << 7 * i for i, byte in enumerate(number)) for number in numbers]


def read_pprof(compressed: bytes, series: dict[str, str]) -> Iterator[Sample]:
    raw = gzip.decompress(compressed)
    profile = fields(raw)
    strings = [string.decode() for string in profile[6]]
    mappings, locations, functions = tables = [[fields(entry) for entry in profile[number]] for number in (3, 4, 5)]
    assert len(raw) <= MAX_SIZE and len(profile[2]) <= MAX_SAMPLES and strings[0] == ""
    for table in tables:
        assert [entry[1] for entry in table] == [[n + 1] for n in range(len(table))], "ids are out of order"

    types = [":".join(strings[fields(t)[n][0]] for n in (1, 2)) for t in profile[1] + profile[11]]
    names = [
        ";".join(strings[functions[fields(line)[1][0] - 1][2][0]] for line in location[4][::-1]) for location in locations
    ]
    files = [strings[mappings[location[2][0] - 1][5][0]] if location[2] else "" for location in locations]
    for sample in map(fields, profile[2]):
        ids, values = packed(sample[1][0]), packed(sample[2][0])
        labels = unique([(strings[f[1][0]], strings[f[2][0]] if f[2] else sum(f[3])) for f in map(fields, sample[3])])
        assert len(values) == len(profile[1]) and 0 not in ids
        assert not series or all(map(LABEL_NAME.fullmatch, labels))
        yield {
            "resource": series,
            "type": ":".join([series.get("__name__", ""), *types[-2:]]),
            "labels": labels,
            "stack": ";".join(names[i - 1] for i in ids[::-1]),
            "root_file": files[ids[-1] - 1],
            "value": values[0] if types[0] == "samples:count" else values[-1],
        }


def read_series(pairs: list[tuple[str, str]], profile: bytes) -> Iterator[Sample]:
    labels = unique(pairs)
    assert len(labels) <= 30 and LABEL_NAME.fullmatch(labels["__name__"]) and labels["service_name"]
    assert all(LABEL_NAME.fullmatch(name) and len(value) <= 2048 for name, value in pairs)
    return read_pprof(profile, labels)


def read(path: Path) -> Iterator[Sample]:
    body = path.read_bytes()
    if path.suffix == ".otlp":
        yield from read_otlp(body)
    elif path.suffix == ".pyroscope":
        for series in map(fields, fields(body)[1]):
            pairs = [(pair[1][0].decode(), pair[2][0].decode()) for pair in map(fields, series[1])]
            yield from read_series(pairs, fields(series[2][0])[1][0])
    elif path.suffix == ".parca":
        for entry in json.loads(body)["series"]:
            pairs = [(label["name"], label["value"]) for label in entry["labels"]["labels"]]
            yield from read_series(pairs, base64.b64decode(entry["samples"][0]["rawProfile"], validate=True))
    else:
        yield from read_pprof(body, {})


class Keeper(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        kind = KINDS[self.path, self.headers["Content-Type"]]
        if kind == "otlp" and self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        Path(f"{len(list(Path().glob(f'*.{kind}')))}.{kind}").write_bytes(body)
        answer = b"{}" if kind == "parca" else b""
        self.send_response(200)
        self.send_header("Content-Type", self.headers["Content-Type"])
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


def main() -> None:
    for name in sys.argv[1:]:
        sys.stdout.writelines(json.dumps(sample) + "\n" for sample in read(Path(name)))
    if not sys.argv[1:]:
        server = HTTPServer(("127.0.0.1", 0), Keeper)
        Path("port").write_text(f"{server.server_port}\n")
        server.serve_forever()


if __name__ == "__main__":
    main()

"""A server on loopback that decodes pushed profiles with OpenTelemetry's own bindings.

It keeps these files in its working directory:
  port      written once it listens. If that is there already, it listens on the same port again.
  answers   what to answer, a line for each request; the last line repeats. Without the file, 200.
              STATUS [SECONDS [date]]   with Retry-After, perhaps as a date
              partial                   keeps the first profile, and rejects the rest
              page                      200, with a login page
              stall                     never answers
  requests  a line of JSON for each, written before the answer
  stacks    a folded line for each sample that it has kept, without a root
"""

import argparse
import email.utils
import gzip
import hashlib
import json
import math
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Iterator

from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service  # type: ignore

lock = threading.Lock()


def next_answer() -> list[str]:
    path = Path("answers")
    first, *rest = path.read_text().splitlines() if path.exists() else ["200"]
    if rest:
        path.write_text("\n".join(rest))
    return first.split()


def fold(tables: Any, profile: Any) -> Iterator[tuple[str, int]]:
    for sample in profile.samples:
        names = [
            tables.string_table[tables.function_table[line.function_index].name_strindex]
            for location in tables.stack_table[sample.stack_index].location_indices
            for line in tables.location_table[location].lines
        ]
        yield ";".join(reversed(names)), sum(sample.values)


def status_message(text: str) -> bytes:
    """A google.rpc.Status, which the bindings lack, with a short message."""
    return bytes([2 << 3 | 2, len(text)]) + text.encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = service.ExportProfilesServiceRequest.FromString(
            gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        )
        profiles = [p for resource in request.resource_profiles for s in resource.scope_profiles for p in s.profiles]
        with lock, open("requests", "a") as requests, open("stacks", "a") as stacks:
            answer, *pause = next_answer()
            kept = {"200": profiles, "partial": profiles[:1]}.get(answer, [])
            for profile in kept:
                stacks.writelines(f"{stack} {value}\n" for stack, value in fold(request.dictionary, profile))
            stacks.flush()
            entry = {
                "time": time.time(),
                "path": self.path,
                "headers": {name.lower(): ", ".join(self.headers.get_all(name, [])) for name in self.headers},
                "digest": hashlib.sha256(body).hexdigest(),
                "value": sum(sum(sample.values) for profile in profiles for sample in profile.samples),
                "keys": [pair.key for each in request.resource_profiles for pair in each.resource.attributes],
                "answer": answer,
            }
            print(json.dumps(entry), file=requests)

        if answer == "stall":
            threading.Event().wait()
        elif answer == "page":
            self.reply(200, b"<html><title>Log in</title></html>", [], "text/html")
        elif kept:
            response = service.ExportProfilesServiceResponse()
            if len(kept) < len(profiles):
                response.partial_success.rejected_profiles = len(profiles) - len(kept)
                response.partial_success.error_message = "one is enough"
            self.reply(200, response.SerializeToString(), [])
        else:
            self.reply(int(answer), status_message(f"no thanks {self.headers['Authorization'] or ''}"), pause)

    def reply(self, status: int, body: bytes, pause: list[str], kind: str = "application/x-protobuf") -> None:
        self.send_response(status)
        if pause:
            date = email.utils.formatdate(math.ceil(time.time()) + int(pause[0]), usegmt=True)
            self.send_header("Retry-After", date if "date" in pause else pause[0])
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tls", metavar="NAME", help="serve with NAME.pem and NAME.key")
    parser.add_argument("--clients", metavar="FILE", help="demand a certificate that this authority has signed")
    options = parser.parse_args()

    port = Path("port")
    server = ThreadingHTTPServer(("127.0.0.1", int(port.read_text()) if port.exists() else 0), Handler)
    if options.tls:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=options.clients)
        context.load_cert_chain(f"{options.tls}.pem", f"{options.tls}.key")
        context.verify_mode = ssl.CERT_REQUIRED if options.clients else ssl.CERT_NONE
        server.socket = context.wrap_socket(server.socket, server_side=True)
    port.write_text(f"{server.server_port}\n")
    print("ready", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()

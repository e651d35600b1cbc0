"""Stands in for version 2 of GitHub's cache, as actions/toolkit uses it: Twirp calls, and blobs behind signed URLs.

usage: github_cache.py   prints its port. While a file `refuse` exists it denies writes, and a file `throttle` holds the
seconds of a Retry-After to answer the next call with. Each call is noted in `calls`, with its time.
"""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

SERVICE = "/twirp/github.actions.results.api.v1.CacheService/"
TOKEN, SIGNATURE = "the-jobs-token", "sig=the-signature"
reserved, finished, blobs = {}, {}, {}


def fields(message):
    """The numbers and strings of a protobuf message, by their field numbers."""
    rest, found = iter(message), {}

    def number(first):
        return first if first < 128 else first - 128 + (number(next(rest)) << 7)

    for tag in rest:
        value = number(next(rest))
        found[tag >> 3] = bytes(next(rest) for _ in range(value)).decode() if tag & 7 == 2 else value
    return found


def accepted(url=""):
    assert len(url) < 128
    return b"\x08\x01" + (bytes([0x12, len(url)]) + url.encode() if url else b"")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in (("Content-Length", len(body)), *headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def url_of(self, blob):
        return f"http://127.0.0.1:{self.server.server_port}/container/{blob}?{SIGNATURE}"

    def do_POST(self):
        call, request = self.path.removeprefix(SERVICE), fields(self.body())
        with open("calls", "a") as calls:
            print(f"{time.time():.2f} {call}", file=calls)
        key = request[2]
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(401)
        if len(key) > 512 or "," in key:
            return self.answer(400)
        if Path("throttle").exists():
            seconds = Path("throttle").read_text().strip()
            Path("throttle").unlink(missing_ok=True)
            return self.answer(429, headers=[("Retry-After", seconds)])
        if call == "GetCacheEntryDownloadURL":
            matches = [name for name in finished if name[0].startswith(key) and name[1] == request[4]]
            best = (key, request[4]) if (key, request[4]) in finished else matches[-1] if matches else None
            return self.answer(200, accepted(self.url_of(finished[best])) if best else b"")
        if call == "CreateCacheEntry":
            if Path("refuse").exists():
                return self.answer(200)
            if (key, request[3]) in reserved:
                return self.answer(409, b'{"code": "already_exists"}')
            reserved[key, request[3]] = blob = str(time.time_ns())
            return self.answer(200, accepted(self.url_of(blob)))
        blob = reserved[key, request[4]]
        assert len(blobs[blob]) == request[3]
        finished[key, request[4]] = blob
        return self.answer(200, accepted())

    def do_PUT(self):
        url, body = urlsplit(self.path), self.body()
        if url.query != SIGNATURE or self.headers["x-ms-blob-type"] != "BlockBlob":
            return self.answer(403)
        blobs[url.path.rsplit("/", 1)[1]] = body
        return self.answer(201)

    def do_GET(self):
        url = urlsplit(self.path)
        return self.answer(200, blobs[url.path.rsplit("/", 1)[1]]) if url.query == SIGNATURE else self.answer(403)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()

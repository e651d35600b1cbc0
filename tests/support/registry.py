"""A registry on localhost:5000 with two images that were built long ago, `tagged` and `pinned`.

It prints the digest of `pinned` once it listens.
"""

import gzip
import hashlib
import io
import json
import tarfile
from http.server import BaseHTTPRequestHandler, HTTPServer

TYPE = "application/vnd.docker."
content = {}


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def store(kind, data):
    content[digest(data)] = (TYPE + kind, data)
    return {"mediaType": TYPE + kind, "digest": digest(data), "size": len(data)}


def image(name):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(name))
    rootfs = {"type": "layers", "diff_ids": [digest(layer.getvalue())]}
    config = {"architecture": "amd64", "os": "linux", "created": "2020-01-01T00:00:00Z", "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": TYPE + "distribution.manifest.v2+json",
        "config": store("container.image.v1+json", json.dumps(config).encode()),
        "layers": [store("image.rootfs.diff.tar.gzip", gzip.compress(layer.getvalue()))],
    }
    return store("distribution.manifest.v2+json", json.dumps(manifest).encode())["digest"]


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        # Docker tries TLS first, and falls back only if the answer is recognisably HTTP.
        if self.rfile.peek(1).startswith(b"\x16"):
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        kind, data = content.get(name, ("text/plain", b""))
        self.send_response(200 if data or not name else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Docker-Content-Digest", digest(data))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    def do_HEAD(self):
        self.do_GET()


content["1"] = content[image("tagged")]
server = HTTPServer(("127.0.0.1", 5000), Handler)
print(image("pinned"), flush=True)
server.serve_forever()

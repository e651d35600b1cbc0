"""A package index on loopback for the wheels in a folder. It prints its URL, and then each request.

usage: wheel_index.py FOLDER
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

WHEELS = {f"/{wheel.name}": wheel.read_bytes() for wheel in Path(sys.argv[1]).glob("*.whl")}


class Index(BaseHTTPRequestHandler):
    def do_HEAD(self):
        page = "".join(f'<a href="{path}">{path[1:]}</a>' for path in WHEELS).encode()
        body = WHEELS.get(self.path, page)
        self.send_response(200)
        self.send_header("Content-Type", "application/zip" if self.path in WHEELS else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        print(self.command, self.path)


server = HTTPServer(("127.0.0.1", 0), Index)
print(f"http://127.0.0.1:{server.server_port}/simple")
server.serve_forever()

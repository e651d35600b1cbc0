"""A TCP proxy on loopback that holds back each request.

usage: slow_link.py PORT SECONDS [BYTES]   prints its own port, and notes each request in `requests`. With BYTES, a
connection that has carried that many in one direction carries no more, and the file `stuck` appears.
"""

import asyncio
import re
import sys
from pathlib import Path

PORT, SECONDS = int(sys.argv[1]), float(sys.argv[2])
MOST_BYTES = int(sys.argv[3]) if len(sys.argv) > 3 else float("inf")


async def carry(reader, writer):
    carried = 0
    try:
        while data := await reader.read(16384):
            if request := re.match(rb"([A-Z]+ \S+) HTTP/", data):
                with open("requests", "ab") as log:
                    log.write(request[1] + b"\n")
                await asyncio.sleep(SECONDS)
            carried += len(data)
            if carried <= MOST_BYTES:
                writer.write(data)
                await writer.drain()
            else:
                Path("stuck").touch()
    except OSError:
        pass
    writer.close()


async def serve(reader, writer):
    try:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", PORT)
    except OSError:
        return writer.close()
    await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())

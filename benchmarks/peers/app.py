"""An app that takes every forwarded message, and answers a GET with how many it has."""

import json
import socket

from aiohttp import web

seen = set()


async def take(request):
    await request.read()
    seen.add(request.headers["webhook-id"])
    return web.Response(status=204)


async def count(request):
    return web.json_response(len(seen))


app = web.Application()
app.add_routes([web.post("/", take), web.get("/", count)])
listener = socket.create_server(("127.0.0.1", 0))
print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/"}), flush=True)
web.run_app(app, sock=listener, print=None, access_log=None)

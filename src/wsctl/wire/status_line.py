"""Keeping an answer's status when aiohttp cannot read what follows it.

aiohttp gives no response at all if a header is too long or malformed, or if a broken chunk arrives in the same
packet as the headers. The receiver has taken the webhook all the same, and must not be sent it again.
"""

import asyncio
import re
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([2-5][0-9][0-9])\s")
_STATUS_LENGTH = len(b"HTTP/1.1 200 ")


class OnlyStatus(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class _Protocol(ResponseHandler):
    first_bytes = b""

    def set_response_params(self, **params: Any) -> None:
        """aiohttp calls this before each request on the connection."""
        self.first_bytes = b""
        super().set_response_params(**params)

    def data_received(self, data: bytes) -> None:
        self.first_bytes += data[: _STATUS_LENGTH - len(self.first_bytes)]
        super().data_received(data)


class Connector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0)
        # aiohttp has no public way to choose the protocol.
        protocol: type[ResponseHandler] = _Protocol
        self._factory = partial(protocol, loop=asyncio.get_running_loop())


class Response(aiohttp.ClientResponse):
    """Raises OnlyStatus if nothing more can be read. A proxy's answer to CONNECT is not of this class."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        try:
            return await super().start(connection)
        except (aiohttp.ClientError, TimeoutError):
            if isinstance(protocol, _Protocol) and (line := _STATUS_LINE.match(protocol.first_bytes)):
                raise OnlyStatus(int(line[1])) from None
            raise

"""Decompression with a limit. The libraries' own would expand a few kilobytes into gigabytes."""

import zlib

ACCEPTED = "gzip"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


def decompress(body: bytes, content_encoding: str, limit: int) -> bytes:
    """At most the first `limit` bytes of the content. Raises ValueError if it cannot be read."""
    layers = [name for name in content_encoding.lower().split(",") if name.strip() in ("gzip", "x-gzip", "deflate")]
    if not layers or not body:
        return body[:limit]
    if len(layers) > 1:
        raise ValueError("the answer is compressed more than once")
    decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        content = decompressor.decompress(body, limit)
    except zlib.error:
        raise ValueError("the answer is badly compressed") from None
    if len(content) < limit and not decompressor.eof:
        raise ValueError("the compressed answer is cut short")
    return content

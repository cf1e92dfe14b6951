"""Bodies that no provider sends: what is left after a parser or a redirect lost the real body."""

import re

from wsctl.providers.signing import Request

_NOTHING = re.compile(rb"""|\{\s*\}|\[\s*\]|""|b?''|null|undefined|None|nil|<nil>""")
_OBJECT_AS_TEXT = re.compile(
    rb"""
      "?\[object\ \w+\]"? | <Buffer\ .* | \{\s*"type":\s*"Buffer".* | \{\s+\w+:\ .*  # JavaScript
    | \{'.* | b['"].* | <[\w.]+(?:\ object|:\ ).*>                                  # Python
    | Array | (?:Array|stdClass\ Object)\s*\(.*                                     # PHP
    | \{(?:"\w+"|:\w+)\ ?=>.* | \#<\w.*>                                            # Ruby
    | \[?[\w.$]+@[0-9a-f]{1,8} | \{\w+=.*                                           # Java
    | (?:System|Microsoft)\.\w.*                                                    # .NET
    | map\[.*                                                                       # Go
    """,
    re.VERBOSE | re.DOTALL,
)
_FIX = "Read the raw bytes of the request before any body parser runs, and verify those."


def explain_lost_body(request: Request) -> str | None:
    body = request.body.strip()
    if not body and request.method.upper() == "GET":
        return (
            "It is a GET with no body, and a provider sends a POST. A redirect (301, 302 or 303) turns a POST into "
            "a GET. Register the URL that the redirect leads to: check https, www and the final slash."
        )
    if _NOTHING.fullmatch(body):
        left = f"only {' '.join(body.decode().split())}" if body else "empty"
        return f"The body is {left}, as when a parser has already consumed it. {_FIX}"
    if _OBJECT_AS_TEXT.fullmatch(body):
        return f"The body is an object that a program turned to text: it starts {repr(body[:40])[1:]}. {_FIX}"
    return None

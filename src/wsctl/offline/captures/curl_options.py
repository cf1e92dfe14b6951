"""The cURL options whose effect is known. Any other is refused, since it may change the request."""

import re
from collections.abc import Iterator


def _long(names: str) -> set[str]:
    return {f"--{name}" for name in names.split()}


DATA = _long("data data-ascii data-binary data-raw json")
_REBUILDING_FLAGS = _long("get head")
REBUILDING = _REBUILDING_FLAGS | _long("data-urlencode form form-string upload-file url-query request-target")
"""With these options, cURL makes a body or a path that is not written in the command."""

# The options in the long lists change only the connection, the output, or a header that no provider signs.
_WITH_VALUE = (DATA | REBUILDING - _REBUILDING_FLAGS | _long("header request url")) | _long(
    """
    cacert capath cert cert-type ciphers connect-timeout connect-to cookie cookie-jar dump-header interface
    keepalive-time key key-type limit-rate max-filesize max-redirs max-time noproxy oauth2-bearer output pass
    pinnedpubkey proxy proxy-user referer resolve retry retry-delay retry-max-time speed-limit speed-time stderr
    tls-max trace trace-ascii unix-socket user user-agent write-out
    """
)
_FLAGS = (_REBUILDING_FLAGS | _long("globoff path-as-is")) | _long(
    """
    basic compressed disable fail fail-early fail-with-body http1.0 http1.1 http2 http2-prior-knowledge http3
    include insecure ipv4 ipv6 location location-trusted no-buffer no-keepalive no-progress-meter post301 post302
    post303 progress-bar proxy-insecure raw remote-name retry-all-errors retry-connrefused show-error silent
    ssl-no-revoke tcp-nodelay tlsv1 tlsv1.2 tlsv1.3 trace-time verbose
    """
)
_SHORT = {
    f"-{pair[0]}": f"--{pair[2:]}"
    for pair in """
    #=progress-bar 0=http1.0 1=tlsv1 4=ipv4 6=ipv6 A=user-agent b=cookie c=cookie-jar d=data D=dump-header e=referer
    E=cert f=fail F=form g=globoff G=get H=header i=include I=head k=insecure L=location m=max-time N=no-buffer
    o=output O=remote-name q=disable s=silent S=show-error T=upload-file u=user U=proxy-user v=verbose w=write-out
    x=proxy X=request y=speed-time Y=speed-limit
    """.split()  # noqa: SIM905
}


def parse(words: list[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yields each option's long name and value. Any other word counts as a --url."""
    rest = iter(words)
    for word in rest:
        if word == b"--":
            yield from (("--url", url) for url in rest)
        elif word.startswith(b"--"):
            yield _option(word.decode(errors="replace"), b"", rest)
        elif word.startswith(b"-"):
            for at in range(1, len(word)):
                letter = f"-{chr(word[at])}"
                name = _SHORT.get(letter, letter)
                if name in _WITH_VALUE:
                    yield _option(name, word[at + 1 :], rest)
                    break
                yield _option(name, b"", rest)
        else:
            yield "--url", word


def _option(name: str, attached: bytes, rest: Iterator[bytes]) -> tuple[str, bytes]:
    if name in _FLAGS:
        return name, b""
    if name not in _WITH_VALUE:
        shown = re.sub(r"(?s)(?<=[=\s]).+", "…", name)  # What follows may be a credential.
        raise ValueError(
            f"wsctl does not read the cURL option {shown:.40}; write one request to a command, "
            "with each option in full and a space before its value, or leave the option out"
        )
    if (value := attached or next(rest, None)) is None:
        raise ValueError(f"the cURL option {name} has no value")
    return name, value

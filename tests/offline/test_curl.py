"""A command is read as bash and the curl program read it, or is refused."""

import os
import re
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.offline.made import BODY, error, key_of, pqpa_headers, save
from wsctl.offline.captures import curl_options
from wsctl.offline.captures.reading import CaptureReader

needs_curl = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("bash")), reason="needs curl and bash")
HEADERS = " ".join(f"-H '{name}: {value}'" for name, value in pqpa_headers(BODY).items())
READ = r"""
URL/hook
URL/hook -d a -d b --data-raw @c --data-ascii 'd e' --data-binary $'f\r\ng'
URL/hook --json a --json b -d c --json d
URL/hook -d a -d '' -d b
URL/hook -d ''
URL/hook -d $'a\nb\x41\101\e\E\q\'\\' -d "\$\"\\\a $ 5$" -d a\ b'c'"d" -d '$x `y` ~ {a,b}'
URL/hook -d -H
URL/hook -sSLkXPUT -da
URL/hook -X PUT -X PATCH -sd a
-d a --url URL/hook
-d a -- URL/hook
URL -d a
'URL?a=1&b=%20#c' -d a
'URL//a%2Fb/%40x/.../a.?b=/../' -d a
URL/a/../b/./c --path-as-is -d a
'URL/a\[1\]\{2\}?b[]=1' -d a
'URL/a[1-2]{3,4}\[' -g -d a
URL/hook -H 'X-A;' -H 'X-B:' -H 'X-C:  ' -H 'X-D:1' -H 'x-d:  2 ' -H 'X-E: a;b:c;' -H ':authority: x' -d a
URL/hook -H 'X-Nonce:' -H 'Transfer-Encoding:' -d a
URL/hook --oauth2-bearer URL/other -d a
URL/hook -u a:b -A -d -e URL/other -b a=b -m 9 -w '%{http_code}' -o out -D head --retry 0 -d a
URL/hook --compressed --http1.0 -fiNv4 --fail-early --no-progress-meter --raw -d a
URL/hook -d a > out 2>&1
URL/hook -d 1 2>err >out -d a2>out | cat # -d b
URL/hook -d a#b; echo $HOME
""".strip().splitlines()


class Recorder(BaseHTTPRequestHandler):
    def record(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): ", ".join(v.strip() for v in self.headers.get_all(name)) for name in self.headers}
        self.server.seen.append((self.command, self.requestline.split()[1], signable(headers), body))
        self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = record


def signable(headers):
    return {name: value for name, value in headers.items() if name.startswith("x-")}


@pytest.fixture(scope="module")
def server():
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@needs_curl
@pytest.mark.parametrize("words", READ)
def test_it_reads_what_curl_sends(server, tmp_path, words):
    command = f"curl -q {HEADERS} " + words.replace("URL", f"http://127.0.0.1:{server.server_port}")
    server.seen = []
    # The bare environment keeps a proxy out of it.
    subprocess.run(["bash", "-c", command], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, check=True, timeout=30)
    (tmp_path / "command").write_text(command)
    read = [capture.request for capture in CaptureReader([tmp_path / "command"])]
    assert [(request.method, request.path, signable(request.headers), request.body) for request in read] == server.seen


@needs_curl
def test_each_option_that_is_read_takes_a_value_just_when_curl_says_so():
    manual = subprocess.run(["curl", "-q", "--help", "all"], capture_output=True, text=True, check=True).stdout
    compared = 0
    for short, long, value in re.findall(r"^ +(?:(-.), )?(--\S+)( [<\[])?", manual, re.MULTILINE):
        for option in filter(None, (short, long)):
            try:
                read = list(curl_options.parse([option.encode(), b"next"]))
            except ValueError:
                continue
            assert read == ([(long, b"next")] if value else [(long, b""), ("--url", b"next")])
            compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        *((f"x.test {option} -d a", "leaves it to cURL") for option in ("-G", "-sI", "-T f", "-F a=b")),
        *((f"x.test {option} a -d a", "leaves it to cURL") for option in ("--url-query", "--request-target")),
        *(
            (f"x.test {option} -d a", "does not read the cURL option")
            for option in ("--next", "-:", "-K f", "--crlf", "--data-r a", "--no-get", "--expand-data a", "--new")
        ),
        ("x.test --oauth2-bearer=token", "option --oauth2-bearer=…;"),
        ("x.test -d", "has no value"),
        ("x.test y.test -d a", "2 URLs"),
        ("-d a", "0 URLs"),
        ("x.test -d '' -d a", "versions of cURL differ"),
        ("x.test --json @f", "never opens"),
        ("x.test -H @f -d a", "never opens"),
        *((f"x.test -H {header} -d a", "header 4") for header in ("X-A", "'X-A : 1'", r"$'X-A: 1\r\nX-B: 2'")),
        *((f"'x.test/{path}' -d a", "--globoff") for path in ("[1-2]", "{a,b}")),
        *((f"x.test/{path} -d a", "--path-as-is") for path in ("a/../b", "a/.")),
        *((f"'{url}' -d a", "not an HTTP URL") for url in ("ftp://x.test/", "x.test/a b", "x.test/é", "{a,b}.test")),
        *((f"x.test -d {word}", "never expands") for word in ("$A", '"a${A}"', '"$1"', "`a`", '"`a`"', "{1,2}", "~")),
        (r"x.test -d $'a\0b'", "NUL"),
        (r"x.test -d $'\cA'", "shells differ"),
    ],
)
def test_what_cannot_be_followed_is_refused(wsctl, words, reason):
    assert reason in error(wsctl, f"curl {HEADERS} {words}")["message"]


def test_a_form_upload_does_not_hide_the_webhook_after_it(wsctl):
    script = f"curl x.test -F a=@b ;\ncurl x.test/hook {HEADERS} -d '{BODY.decode()}' \\"
    found = wsctl.json("verify", save(script), "--key-file", key_of("pqpa"))
    assert [verdict["source"] for verdict in found] == ["capture#2"]

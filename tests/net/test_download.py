"""Downloads from a user's URL, against two plain web servers on loopback."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest

from wherry.errors import BadTransfer, Permanent
from wherry.net.dialer import Dialer
from wherry.net.download import fetch

LOGIN = {"Authorization": "Basic x", "Cookie": "a=b", "X-Auth-Token": "t"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers)))
        _, verb, rest = f"{self.path}/".split("/", 2)
        redirects = {"to": unquote(rest[:-1]), "loop": "/loop", "endless": "/file"}
        self.send_response(302 if verb in redirects else 200)
        if verb in redirects:
            self.send_header("Location", redirects[verb])
            self.send_header("Location", redirects[verb])  # As sloppy proxies do.
        elif verb == "gzip":
            self.send_header("Content-Encoding", "gzip")
        if verb != "endless":
            self.send_header("Content-Length", "8" if verb == "short" else "4")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(b"data")
            while verb == "endless":
                self.wfile.write(bytes(65536))

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start():
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def download(url, headers=None, read="read"):
    with fetch(Dialer.for_command_line(), url, headers) as response:
        return b"".join(iter(lambda: getattr(response, read)(100), b""))


def test_credentials_follow_a_redirect_only_to_the_same_server(serve):
    first, second = serve(), serve()
    away = "/to/" + quote(f"{second.url}/file", safe="")
    assert download(f"{first.url}/to/{quote(away, safe='')}", LOGIN | {"Range": "x"}) == b"data"
    assert [LOGIN.items() <= headers.items() for _, headers in first.seen] == [True, True]
    ((_, headers),) = second.seen
    assert headers.keys() & {*LOGIN, "Range"} == {"Range"}


def test_a_signed_url_arrives_byte_for_byte(serve):
    server, target = serve(), "/a/../b%2fc?sig=x%3d~[1]"
    download(server.url + target)
    assert server.seen[0][0] == target


@pytest.mark.parametrize("path", ["/endless", "/gzip"])
def test_the_body_of_a_redirect_is_not_read_and_that_of_a_file_is_not_decoded(serve, path):
    assert download(serve().url + path) == b"data"


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/loop", "more than 5 times"),
        ("/to/file:%2F%2F%2Fdisk", "must be a URL"),
        ("/a b", "percent-encode"),
    ],
)
def test_an_address_that_leads_nowhere_is_named_as_the_cause(serve, path, words):
    with pytest.raises(Permanent, match=words):
        download(serve().url + path)


@pytest.mark.parametrize("read", ["read", "read_promptly"])
def test_a_body_that_ends_early_is_an_error(serve, read):
    with pytest.raises(BadTransfer, match="broke"):
        download(serve().url + "/short", read=read)

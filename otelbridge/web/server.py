"""Serves a Site, read-only, to its user and to no other web site."""

import ipaddress
import socket
from contextlib import suppress
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from otelbridge.web.site import Response, Site, plain

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page holds the rest of its policy
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, site: Site, host: str, port: int) -> None:
        self.site, self._host = site, host
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{f'[{self._host}]' if ':' in self._host else self._host}:{self.server_address[1]}"

    @property
    def is_local(self) -> bool:
        return ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback

    def refusal(self, headers: Message) -> str | None:
        if not self._is_own_name(headers.get("Host", "")):
            return f"This server answers to localhost and to its address, such as {self.url}."
        # Another site may link here, but may not load anything from here.
        is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if is_foreign and headers.get("Sec-Fetch-Dest") != "document":
            return "Other sites cannot read this server."
        return None

    def _is_own_name(self, host: str) -> bool:
        """A site can point its own name at this machine (DNS rebinding), but its requests still bear that name."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", self._host.lower()) or bool(ipaddress.ip_address(name))
        return False


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        if refusal := self.server.refusal(self.headers):
            return self._send(plain(HTTPStatus.FORBIDDEN, refusal))
        try:
            response = self.server.site.respond(self.path.encode("latin-1").decode(errors="replace"))
        except Exception:
            self._send(plain(HTTPStatus.INTERNAL_SERVER_ERROR, "otelbridge failed. Its terminal has the traceback."))
            raise
        return self._send(response)

    do_HEAD = do_GET

    def _send(self, response: Response) -> None:
        own = {"Content-Type": response.content_type, "Content-Length": str(len(response.body))}
        with suppress(ConnectionError):  # the user has moved on
            self.send_response(response.status)
            for name, value in {**_HEADERS, **own, **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(response.body)

    def log_message(self, format: str, *args: object) -> None:
        """Addresses hold thread ids and searches, so they are not logged."""

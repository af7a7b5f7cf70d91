"""Gets a user into a web service. Credentials leave the home only sealed, and never in a URL."""

import os
import ssl
import threading
import webbrowser
from html import escape
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec
import uvloop

from rota.model.errors import Conflict, Invalid, Unreachable, quoted
from rota.model.requests import Reply
from rota.settings import Access, Home, write_private
from rota_cli.connection import connect, own_access
from rota_cli.display.text import say
from rota_projections.web import PORT
from rota_projections.web.guard import is_loopback
from rota_projections.web.tickets import LIFETIME_S, Tickets
from rota_projections.web.tokens import SealKey, make_token

_ANSWER_S = 15


def key_file(home: Home) -> Path:
    return home.path / "keys" / "web.key"


def token_for(url: str | None, lifetime_s: float) -> str:
    """For the service at the URL, else for one that runs in this home."""
    access = _access()
    key = _ask(url, access, "GET", "key") if url else SealKey.kept_at(key_file(Home.find())).public
    return make_token(access, key, lifetime_s)


def visit(url: str, lifetime_s: float, browser: bool) -> None:
    access = _access()
    token = make_token(access, _ask(url, access, "GET", "key"), lifetime_s)
    _show(url.rstrip("/"), _ask(url, access, "POST", "ticket", token), browser)


def serve_privately(port: int | None, lifetime_s: float, browser: bool) -> None:
    """Its key is never stored, so the session is worth nothing to the port's next owner."""
    from rota_projections.web.callers import Broker
    from rota_projections.web.service import Listener, serve

    access, key, tickets = _access(), SealKey(), Tickets()
    try:
        listener = Listener("127.0.0.1", PORT if port is None else port)
    except Conflict:
        if port is not None:
            raise
        listener = Listener("127.0.0.1", 0)
    ticket = tickets.issue(access.name, make_token(access, key.public, lifetime_s))
    _show(listener.url, ticket, browser)
    say("serving the dashboard until Ctrl-C")
    uvloop.run(serve(Broker(access.servers, access.ca), key, listener, tickets))


def _access() -> Access:
    """The user's own. A local cluster starts if need be, and stays up while the command runs."""
    connect()
    return own_access()


def _show(url: str, ticket: str, browser: bool) -> None:
    link = f"{url}/#ticket={ticket}"
    say(f"this link signs you in, once, within {LIFETIME_S // 60} minutes:")
    click.echo(link)
    if browser and any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        # Every user can read the browser's command line, so it gets a private file that leads on.
        page = Home.find().path / "sign-in.html"
        refresh = f'<meta http-equiv="refresh" content="0; url={escape(link)}">'
        write_private(page, f"<!doctype html><title>Rota</title>{refresh}".encode())
        threading.Thread(target=webbrowser.open, args=[page.as_uri()]).start()


def _ask(url: str, access: Access, method: str, what: str, token: str = "") -> str:
    connection = _connection(url, access)
    try:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection.request(method, f"/api/session/{what}", headers=headers)
        reply = msgspec.json.decode(connection.getresponse().read(10_000), type=Reply[str])
    except ssl.SSLCertVerificationError as error:
        raise Unreachable(
            f"the certificate of {url} is not trusted ({error.verify_message}); use a name that "
            "it holds, and set SSL_CERT_FILE to it or to its issuer's"
        ) from None
    except (OSError, HTTPException) as error:
        raise Unreachable(f"cannot reach {url}: {error}") from None
    except msgspec.DecodeError:
        reply = Reply()
    finally:
        connection.close()
    reply.raise_error()
    if not reply.result:
        raise Invalid(f"what answers at {url} is not Rota's web service")
    return reply.result


def _connection(url: str, access: Access) -> HTTPConnection:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if host and parts.scheme == "https":
        context = ssl.create_default_context()
        if access.ca:
            context.load_verify_locations(access.ca)
        return HTTPSConnection(host, port, timeout=_ANSWER_S, context=context)
    if host and parts.scheme == "http" and is_loopback(host):
        return HTTPConnection(host, port, timeout=_ANSWER_S)
    raise Invalid(f"{quoted(url)} is neither an https URL nor an http one on loopback")

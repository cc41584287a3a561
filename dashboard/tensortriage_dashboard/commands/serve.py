"""`tensortriage serve`."""

import errno
import logging
import os
import signal
import socket
from contextlib import ExitStack

import click

from tensortriage_collector.accounts import first_start
from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.protocols.payloads import MAX_BODY_BYTES
from tensortriage_collector.settings import DEFAULT_HOST, DEFAULT_PORT, Settings, load_settings
from tensortriage_collector.store import Store, StoreUnavailable
from tensortriage_collector.upkeep import alerts, background
from tensortriage_collector.web.connections import MAX_CONNECTIONS
from tensortriage_collector.web.logbook import start_logging
from tensortriage_collector.web.process import prepare_process
from tensortriage_collector.web.routes import CollectorRoutes
from tensortriage_collector.web.server import HttpServer, listen
from tensortriage_dashboard.commands.opening import explained, opened, remember_address

log = logging.getLogger(__name__)


@click.command()
@click.option("--host", help=f"The address to listen on.  [default: {DEFAULT_HOST}]")
@click.option("--port", type=click.IntRange(0, 65535), help=f"0 takes a free one.  [default: {DEFAULT_PORT}]")
@click.option("--ingest-only", is_flag=True, help="Take events, and serve no dashboard or API.")
@click.option("--no-rate-limit", is_flag=True, help="Lift rates and quotas. Size limits stay.")
def serve(host: str | None, port: int | None, ingest_only: bool, no_rate_limit: bool) -> None:
    """Run the collector and the dashboard."""
    with explained():
        wanted = load_settings(host=host, port=port)
    start_logging(wanted.log_level)
    prepare_process(open_files=4 * MAX_CONNECTIONS)
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(wanted))
        settings, store = stack.enter_context(
            opened(host=host, port=listener.getsockname()[1], rate_limit=False if no_rate_limit else None)
        )
        server = _ingest_server(settings, store, listener) if ingest_only else _full_server(settings, store, listener)
        stack.enter_context(background.running(settings, store))
        stack.enter_context(alerts.running(settings, store))
        if not ingest_only or settings.alert_urls:  # otherwise nothing counts, and the process spares DuckDB
            from tensortriage_collector.upkeep import following

            stack.enter_context(following.running(store, for_pages=not ingest_only))
        for stop in signal.SIGINT, signal.SIGTERM:
            signal.signal(stop, lambda *_: server.stop())
        _welcome(settings, store, ingest_only)
        log.info("Listening on %s, port %d", settings.host, settings.port)
        server.run()
    log.info("Stopped")


def _listener(settings: Settings) -> socket.socket:
    try:
        return listen(settings.host, settings.port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            problem = f"Port {settings.port} is in use. Stop what uses it, or choose another with --port."
        else:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            problem = f"Cannot listen on {settings.host}, port {settings.port}: {reason}. Check --host and --port."
        raise click.ClickException(problem) from error


def _ingest_server(settings: Settings, store: Store, listener: socket.socket) -> HttpServer:
    return HttpServer(settings, CollectorRoutes(settings, store, Ingest(settings, store)), listener, MAX_BODY_BYTES)


def _full_server(settings: Settings, store: Store, listener: socket.socket) -> HttpServer:
    from tensortriage_dashboard.app import create_app  # an ingest-only server does not hold the pages in memory

    app = create_app(settings, store)
    return HttpServer(settings, app, listener, app.config["MAX_CONTENT_LENGTH"])


def _welcome(settings: Settings, store: Store, ingest_only: bool) -> None:
    lines: dict[str, str | None] = {"Database": store.url.database if store.is_sqlite else str(store.url)}
    if ingest_only:
        lines |= {"Collector": settings.local_url}
    else:
        remember_address(settings)
        try:
            made = first_start.set_up(store, settings)
        except StoreUnavailable as error:  # such as a full disk, on which pages can still be read
            log.error("%s", error)
            made = first_start.FirstStart()
        lines |= {"Dashboard": f"{settings.base_url}/", "Log in (once)": made.login_url, "DSN": made.dsn}
    for label, value in lines.items():
        if value:
            click.echo(f"{label + ':':<15}{value}")

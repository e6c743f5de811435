"""`otelbridge ui`."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from otelbridge.cli.reading import source_options

if TYPE_CHECKING:
    from otelbridge.query import Reader


def _web_address(context: click.Context, option: click.Parameter, url: str | None) -> str | None:
    if url and (not url.lower().startswith(("http://", "https://")) or any(mark in url for mark in "@?#")):
        raise click.BadParameter("must look like http://localhost:3000, with no password or query")
    return url


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8484, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--grafana", metavar="URL", callback=_web_address, help="Link each turn to its trace in this Grafana.")
@click.option(
    "--grafana-datasource", metavar="UID", help="The data source to open. Default: jaeger with --jaeger, else tempo."
)
@click.option("--open", "open_browser", is_flag=True, help="Open the page in a browser.")
@source_options
def ui(
    reader: Reader, host: str, port: int, grafana: str | None, grafana_datasource: str | None, open_browser: bool
) -> None:
    """Browse threads on a local, read-only web page."""
    from otelbridge.web.links import Grafana
    from otelbridge.web.server import Server
    from otelbridge.web.site import Site

    datasource = grafana_datasource or ("jaeger" if reader.backend.name.startswith("Jaeger") else "tempo")
    try:
        server = Server(Site(reader, Grafana(grafana, datasource) if grafana else None), host, port)
    except OSError as error:
        advice = "Choose another with --host or --port."
        raise click.ClickException(f"cannot listen on {host}:{port}: {error.strerror}. {advice}") from error
    with server, suppress(KeyboardInterrupt):
        click.echo(f"Showing {reader.backend.name} at {server.url} (Ctrl+C stops)")
        if not server.is_local:
            click.echo("There is no login: whoever reaches this address can read every trace.", err=True)
        if open_browser:
            click.launch(server.url)
        server.serve_forever()


COMMANDS = [ui]

"""`otelbridge serve`"""

import click

from otelbridge.cli.writing import endpoint_option, export_settings


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, set OTELBRIDGE_API_KEY.")
@click.option("--port", default=1984, show_default=True, type=click.IntRange(0, 65535), help="0 takes a free one.")
@endpoint_option
@click.option(
    "--forward", metavar="URL", envvar="OTELBRIDGE_FORWARD", help="Also pass everything on to this LangSmith."
)
def serve(host: str, port: int, endpoint: str | None, forward: str | None) -> None:
    """Stand in for LangSmith, and export the runs that its clients send as spans.

    An app in Python or JavaScript, or a LangGraph server, needs no change besides LANGSMITH_TRACING=true and
    LANGSMITH_ENDPOINT.
    """
    import logging

    from otelbridge.delivery.destinations import name_of
    from otelbridge.settings import SettingError

    try:
        from otelbridge.sidecar import config, server
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing: install otelbridge with its `sidecar` extra") from error
    settings = export_settings(endpoint)

    def announce(url: str) -> None:
        copies = f", and forwarding to {forward}" if forward else ""
        click.echo(f"Listening on {url}, exporting to {name_of(settings)}{copies}. In your app, set:")
        click.echo(f"  LANGSMITH_TRACING=true LANGSMITH_ENDPOINT={url}")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        server.serve(settings, config.load_config(host, port, forward), announce)
    except SettingError as error:
        raise click.ClickException(str(error)) from error


COMMANDS = [serve]

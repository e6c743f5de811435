"""What the commands that export spans have in common."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from otelbridge.settings import Settings

endpoint_option = click.option(
    "--endpoint",
    metavar="URL",
    help="An OTLP endpoint, or `local`. Default: the OTEL_EXPORTER_OTLP_* variables, else the local store.",
)


def export_settings(endpoint: str | None) -> Settings:
    from otelbridge.settings import SettingError, load_settings

    try:
        return load_settings(endpoint=endpoint, local_by_default=True)
    except SettingError as error:
        raise click.ClickException(str(error)) from error

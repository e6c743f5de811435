"""`otelbridge doctor`."""

from typing import TYPE_CHECKING

import click

from otelbridge.cli.reading import json_option, source_options
from otelbridge.cli.writing import endpoint_option, export_settings

if TYPE_CHECKING:
    from otelbridge.query import Reader

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@click.command()
@endpoint_option
@click.option("--wait", type=click.FloatRange(0), metavar="SECONDS", help="For the probe. Default: 15, for Tempo 90.")
@json_option
@source_options
def doctor(reader: Reader, endpoint: str | None, wait: float | None, as_json: bool) -> None:
    """Send a probe trace, read it back, and say what is wrong."""
    from otelbridge.query.as_json import encode
    from otelbridge.query.doctor import examine
    from otelbridge.query.screen import Screen

    if wait is None:
        wait = 90 if click.get_current_context().params["tempo"] else 15
    checks = []
    for check in examine(export_settings(endpoint), reader, wait):
        checks.append(check)
        if not as_json:
            with Screen() as screen:
                screen.paragraph([(f"{check.status:<9}", _STYLES[check.status]), f"{check.name:<10}"], check.message)
    is_healthy = all(check.status != "problem" for check in checks)
    if as_json:
        click.echo(encode({"ok": is_healthy, "checks": [check._asdict() for check in checks]}))
    if not is_healthy:
        raise SystemExit(1)


COMMANDS = [doctor]

"""The `otelbridge` command. A command's module imports its machinery only when it runs, so `--help` is quick."""

import click

from otelbridge.cli import check, dataset, demo, doctor, feedback, import_, query, serve, ui


@click.group()
@click.version_option(package_name="otelbridge")
def main() -> None:
    """LangChain and LangGraph traces in Jaeger, Tempo or any OTLP backend, and whole threads back out."""


for _module in (check, dataset, demo, doctor, feedback, import_, query, serve, ui):
    for _command in _module.COMMANDS:
        main.add_command(_command)

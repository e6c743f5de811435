"""The `otelbridge` command. A command's module imports its machinery only when it runs, so `--help` is quick."""

import click


@click.group()
@click.version_option(package_name="otelbridge")
def main() -> None:
    """LangChain and LangGraph traces in Jaeger, Tempo or any OTLP backend, and whole threads back out."""

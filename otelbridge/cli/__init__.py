"""The `otelbridge` command. A command's module imports its machinery only when it runs, so `--help` is quick."""

import importlib
import pkgutil

import click


@click.group()
@click.version_option(package_name="otelbridge")
def main() -> None:
    """LangChain and LangGraph traces in Jaeger, Tempo or any OTLP backend, and whole threads back out."""


for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(importlib.import_module(f"{__name__}.{_module.name}"), "COMMANDS", ()):
        main.add_command(_command)

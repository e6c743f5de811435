"""What the commands that read spans have in common."""

import gc
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

type _Command = Callable[..., Any]
_PEM = click.Path(exists=True, dir_okay=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_SOURCE_OPTIONS: dict[str, dict[str, Any]] = {
    "--jaeger": {"metavar": "URL", "help": "Read from Jaeger's query port, such as http://localhost:16686."},
    "--tempo": {"metavar": "URL", "help": "Read from Tempo, such as http://localhost:3200. Default: the local store."},
    "--since": {"metavar": "TIME", "help": "Such as 15m, '2 days ago', yesterday, monday, 14:30 or 2026-03-01."},
    "--until": {"metavar": "TIME", "help": "Like --since. A day counts to its end."},
    "--service": {"metavar": "NAME", "multiple": True, "help": "Search only this service in Jaeger or Tempo."},
    "--header": {"metavar": "NAME:VALUE", "multiple": True, "help": "Send a header. Also OTELBRIDGE_QUERY_HEADERS."},
    "--tenant": {"metavar": "ID", "help": "The tenant to read from."},
    "--ca-cert": {"type": _PEM, "help": "Trust this certificate authority."},
    "--client-cert": {"type": _PEM, "help": "Present this certificate."},
    "--client-key": {"type": _PEM, "help": "The key of --client-cert."},
}
_FILTER_OPTIONS: dict[str, dict[str, Any]] = {
    "--thread": {"metavar": "ID", "help": "Runs of this thread."},
    "--assistant": {"metavar": "ID", "help": "Runs of this assistant."},
    "--type": {"metavar": "TYPE", "help": "llm, chain, tool, retriever, embedding, prompt or parser."},
    "--outcome": {"type": click.Choice(["success", "error", "interrupted", "cancelled", "incomplete"])},
    "--name": {"metavar": "NAME", "help": "Runs with this name."},
    "--model": {"metavar": "NAME", "help": "Calls to this model."},
    "--tag": {"metavar": "TAG", "multiple": True, "help": "Runs with this tag."},
    "--metadata": {"metavar": "KEY=VALUE", "multiple": True, "help": "Runs with this metadata."},
    "--min-duration": {"metavar": "TIME", "help": "Runs that took at least this long, such as 500ms or 2s."},
    "--max-duration": {"metavar": "TIME", "help": "Runs that took at most this long."},
    "--root": {"is_flag": True, "help": "Only the top run of each turn."},
    "--feedback": {
        "metavar": "TEST",
        "multiple": True,
        "help": "Such as helpful, helpful=0, 'helpful<0.5', tone=rude.",
    },
}


def source_options(command: _Command) -> _Command:
    """Adds --jaeger, --tempo and their companions. The command gets `reader`, and may raise QueryError."""

    @wraps(command)
    def with_reader(**arguments: Any) -> Any:
        from otelbridge.query import QueryError, connect
        from otelbridge.query.units import printable
        from otelbridge.settings import SettingError

        given = _take(arguments, _SOURCE_OPTIONS)
        headers, services = _pairs(given.pop("header"), "--header", ":="), given.pop("service")
        if isinstance(sys.stdout, io.TextIOWrapper):  # traces hold text that not every terminal's encoding has
            sys.stdout.reconfigure(errors="replace")
        try:
            with seldom_collecting():
                return command(reader=connect(**given, headers=headers, services=services), **arguments)
        except (QueryError, SettingError) as error:
            raise click.ClickException(printable(str(error))) from error

    return _with_options(with_reader, _SOURCE_OPTIONS)


def filter_options(command: _Command) -> _Command:
    """Adds the filters of `runs`. The command gets `where`, a RunFilter."""

    @wraps(command)
    def with_filter(**arguments: Any) -> Any:
        from otelbridge.query import FeedbackFilter, QueryError, RunFilter
        from otelbridge.query.window import seconds_in

        given = _take(arguments, _FILTER_OPTIONS)
        given["run_type"], given["tags"] = given.pop("type"), given.pop("tag")
        given["metadata"] = _pairs(given["metadata"], "--metadata", "=")
        try:
            given["feedback"] = tuple(map(FeedbackFilter.parse, given["feedback"]))
            for bound in ("min_duration", "max_duration"):
                given[bound] = seconds_in(given[bound]) if given[bound] else None
        except QueryError as error:
            raise click.UsageError(str(error)) from error
        return command(where=RunFilter(**given), **arguments)

    return _with_options(with_filter, _FILTER_OPTIONS)


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A long thread is many objects that all stay alive. By default, the collector doubles the time to build them."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _with_options(command: _Command, options: dict[str, dict[str, Any]]) -> _Command:
    for name, settings in reversed(options.items()):
        command = click.option(name, **settings)(command)
    return command


def _take(arguments: dict[str, Any], options: dict[str, dict[str, Any]]) -> dict[str, Any]:
    names = (option.removeprefix("--").replace("-", "_") for option in options)
    return {name: arguments.pop(name) for name in names}


def _pairs(entries: tuple[str, ...], option: str, separators: str) -> dict[str, str]:
    """Errors never quote an entry, which may be a credential."""
    pairs = {}
    for entry in entries:
        if not (at := next((at for at, character in enumerate(entry) if character in separators), 0)):
            raise click.UsageError(f"{option} must look like name{separators[0]}value")
        pairs[entry[:at].strip()] = entry[at + 1 :].strip()
    return pairs

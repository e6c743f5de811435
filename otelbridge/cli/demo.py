"""`otelbridge demo`."""

import click

from otelbridge.cli.writing import endpoint_option, export_settings


@click.command()
@endpoint_option
@click.option("--thread", "thread_id", metavar="ID", help="The conversation's thread id. Default: a new one.")
def demo(endpoint: str | None, thread_id: str | None) -> None:
    """Run a LangGraph support agent for a few turns, export them, and show the thread."""
    import secrets
    from importlib.util import find_spec

    from otelbridge import semconv
    from otelbridge.bridge import instrument
    from otelbridge.settings import LOCAL

    if not find_spec("langgraph"):
        raise click.ClickException("the demo needs LangGraph: install otelbridge with its `demo` or `all` extra")
    from otelbridge.demo.conversation import hold_conversation

    otlp, thread_id = export_settings(endpoint).otlp, thread_id or f"demo-{secrets.token_hex(3)}"
    with instrument(endpoint=endpoint if otlp else LOCAL, service_name="otelbridge-demo") as bridge:
        hold_conversation(thread_id)
        arrived, stats = bridge.flush(timeout=10), bridge.stats()
    if not arrived:
        raise click.ClickException(f"the spans did not all arrive: {stats['problem'] or 'no answer in time'}")
    if not stats["exported"]:
        raise click.ClickException("nothing was exported: an OTEL_* variable turns tracing off or samples it away")
    if otlp:
        click.echo(f"Sent {stats['exported']} spans to {otlp.url}.")
        click.echo(f"Search the service otelbridge-demo for {semconv.THREAD_ID}={thread_id}, or run:")
        click.echo(f"  otelbridge thread {thread_id} --jaeger URL    (or --tempo URL)")
    else:
        _show(thread_id)


def _show(thread_id: str) -> None:
    from otelbridge.query import connect
    from otelbridge.query.terminal import print_thread

    print_thread(connect().thread(thread_id), trees=True)
    click.echo(f"\nSee it again with `otelbridge thread {thread_id}`, or in a browser with `otelbridge ui`.")


COMMANDS = [demo]

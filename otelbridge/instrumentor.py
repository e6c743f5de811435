"""The entry point by which `opentelemetry-instrument python app.py` finds us."""

from opentelemetry.trace import TracerProvider

from otelbridge.bridge import active_bridge, instrument


class Instrumentor:
    def instrument(self, tracer_provider: TracerProvider | None = None, **options: object) -> None:
        instrument(tracer_provider=tracer_provider)

    def uninstrument(self, **options: object) -> None:
        if bridge := active_bridge():
            bridge.shutdown()

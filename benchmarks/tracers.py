"""Each tracer, switched on with its defaults and pointed at a receiver. Each function returns how to flush it."""

import os
import time


def _provider(url):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    # With the default queue and batch sizes, the peers lose runs of the deep workload and so do not pay for them.
    exporter = OTLPSpanExporter(f"{url}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=1_000_000, max_export_batch_size=128))
    trace.set_tracer_provider(provider)
    return provider


def _handler_everywhere(handler):
    from contextvars import ContextVar

    from langchain_core.tracers.context import register_configure_hook

    register_configure_hook(ContextVar("handler", default=handler), inheritable=True)


def untraced(url):
    return lambda: None


def idle_handler(url):
    from langchain_core.callbacks import BaseCallbackHandler

    class Idle(BaseCallbackHandler):
        run_inline = True

        def on_chat_model_start(self, *args, **kwargs):
            pass

    _handler_everywhere(Idle())
    return lambda: None


def otelbridge(url):
    import otelbridge

    return otelbridge.instrument(endpoint=url).flush


def otelbridge_grpc(url):
    import otelbridge

    return otelbridge.instrument(endpoint=url, protocol="grpc").flush


def otelbridge_local(url):
    return otelbridge("local")


def otelbridge_unsampled(url):
    os.environ |= {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "1e-12"}
    return otelbridge(url)


def otelbridge_provider(url):
    import otelbridge

    return otelbridge.instrument(tracer_provider=_provider(url)).flush


def openinference(url):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=(provider := _provider(url)))
    return provider.force_flush


def openllmetry(url):
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument(tracer_provider=(provider := _provider(url)))
    return provider.force_flush


def official(url):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=(provider := _provider(url)))
    return provider.force_flush


def langfuse(url):
    os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "1000000"
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    client = Langfuse(public_key="unused", secret_key="unused", base_url=url)
    _handler_everywhere(CallbackHandler())
    return client.flush


def langsmith(url):
    os.environ |= {"LANGSMITH_TRACING": "true", "LANGSMITH_TRACING_MODE": "otel", "LANGSMITH_API_KEY": "unused"}
    provider = _provider(url)
    from langchain_core.tracers.langchain import get_client

    def flush():
        get_client().flush()
        time.sleep(0.6)  # its thread may still hold runs that it has taken off the queue
        provider.force_flush()

    return flush

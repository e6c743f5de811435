"""Runs to spans. This package knows the convention and does no I/O."""

from otelbridge.mapping.mapper import MODEL_RUN_TYPES, Mapper, TraceMapper

__all__ = ["MODEL_RUN_TYPES", "Mapper", "TraceMapper"]

"""Runs to spans. This package knows the convention and does no I/O."""

from otelbridge.mapping.mapper import Mapper, Placement, TraceMapper

__all__ = ["Mapper", "Placement", "TraceMapper"]

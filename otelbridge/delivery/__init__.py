"""Spans to their destination, through outages. This package knows bytes and nothing about agents."""

from otelbridge.delivery.delivery import Delivery
from otelbridge.delivery.outlet import EXIT_SECONDS, Stats

__all__ = ["EXIT_SECONDS", "Delivery", "Stats"]

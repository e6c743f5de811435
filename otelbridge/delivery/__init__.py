"""Spans to their destination, through outages. This package knows bytes and nothing about agents."""

from otelbridge.delivery.delivery import Delivery, Stats

__all__ = ["Delivery", "Stats"]

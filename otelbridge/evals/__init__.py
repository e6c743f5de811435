"""Feedback on runs, datasets made from them, and checks over them."""

from otelbridge.query import QueryError


class EvalError(QueryError):
    """A dataset, an evaluator or a check that cannot be used. The message is meant for the user."""

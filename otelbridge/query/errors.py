"""What a query can raise. The messages are meant for the user."""


class QueryError(Exception):
    """A question that could not be asked, or a backend that did not answer it."""


class NotFound(QueryError, LookupError):
    """Says what was searched."""

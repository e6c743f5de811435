"""Imports LangSmith's export files: sorts their records by trace on disk, then maps a trace at a time."""

"""A stand-in for LangSmith's ingest API that exports what it receives as spans."""

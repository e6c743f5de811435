"""LangSmith's wire format, which the sidecar receives and its exports are dialects of."""

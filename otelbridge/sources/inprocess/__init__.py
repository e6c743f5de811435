"""Runs observed inside the application: LangChain callbacks, LangGraph and LangSmith's decorators."""

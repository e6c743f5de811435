"""A real LangGraph support agent with a scripted model, so that a first run needs no key."""

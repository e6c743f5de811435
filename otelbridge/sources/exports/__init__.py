"""The files that LangSmith and its clients write, as wire records."""

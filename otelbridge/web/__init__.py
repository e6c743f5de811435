"""Threads in a browser. Python turns them into data, which the scripts in `assets` draw."""

"""Threads in a browser. Python turns them into data, and the scripts in `assets` draw it, as text and never as markup."""

"""Swaps one JSON value for one of another kind. Changing single bytes seldom gets that far."""

import json
import re

_KEY = re.compile(rb'"\w+": ?|\r\n\r\n')
ODD = [
    *b'null true 0 -1 1e400 NaN 99999999999999999999999 "" "x" "[" [] [[]] [null] [{}] {}'.split(),
    *rb'"\ud800" "\u0000" {"type":[]} {"messages":[{}]} {"metadata":1} "1970-01-01"'.split(),
    *(b'"00000000-0000-4000-8000-000000000002"', b"\"{'a':1}\""),
]


def places(data):
    """Where values start and end."""
    text = data.decode("latin-1")
    for key in _KEY.finditer(data):
        try:
            yield key.end(), json.JSONDecoder().raw_decode(text, key.end())[1]
        except ValueError, RecursionError:
            continue


def swapped(data, random):
    if not (found := list(places(data))):
        return data
    start, end = random.choice(found)
    return data[:start] + random.choice([*ODD, data[slice(*random.choice(found))]]) + data[end:]

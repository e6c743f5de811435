"""Metadata as attributes, less what other attributes already say."""

import marshal
import math

from otelbridge import semconv
from otelbridge.mapping.draft import Draft
from otelbridge.masking import is_secret_name
from otelbridge.memo import Memo
from otelbridge.run import FRAMEWORK_KEYS, Json, thread_key
from otelbridge.span import Attributes

type _Described = tuple[Attributes, dict[str, Json]]
"""The entries that get an attribute each, and the rest."""

# Together these leave the convention's own attributes inside an SDK's limit of 128, and the span small.
_MOST_KEYS = 48
_LONGEST_VALUE = 2048

_MOST_REMEMBERED = 8
_WITHOUT_SHARING = 2  # later formats depend on which objects are the same
_COPIED_ENVIRONMENT = ("LANGSMITH_", "LANGCHAIN_")
_is_secret = Memo(is_secret_name)
_is_users = Memo[str, bool](lambda key: key not in FRAMEWORK_KEYS and not key.startswith(_COPIED_ENVIRONMENT))


def describe_task(draft: Draft) -> None:
    """Which step of a graph the run took place in."""
    metadata = draft.run.metadata
    if type(step := metadata.get("langgraph_step")) is int and -(2**63) < step < 2**63:
        draft.attributes[semconv.GRAPH_STEP] = step
    if type(namespace := metadata.get("langgraph_checkpoint_ns")) is str:
        draft.attributes[semconv.CHECKPOINT_NAMESPACE] = draft.content.layout.short(draft.masker.label(namespace))


class UserMetadata:
    """For one trace. Its runs inherit their metadata, so most have just what an earlier one had."""

    def __init__(self) -> None:
        self._described: dict[bytes, _Described] = {}

    def describe(self, draft: Draft) -> None:
        metadata = draft.run.metadata
        keys = list(filter(_is_users.__getitem__, metadata))
        # LangSmith copies a model's parameters into its metadata.
        given = keys, list(map(metadata.__getitem__, keys)), [thread_key(metadata), *(draft.run.parameters or ())]
        exactly = marshal.dumps(given, _WITHOUT_SHARING)  # equality would take True for 1
        if (described := self._described.get(exactly)) is None:
            if len(self._described) >= _MOST_REMEMBERED:
                self._described.clear()
            described = self._described[exactly] = _describe(draft, *given)
        attributes, surplus = described
        draft.attributes.update(attributes)
        if surplus:
            draft.content.write_whole(semconv.RUN_METADATA, surplus)


def _describe(draft: Draft, keys: list[str], values: list[Json], said_elsewhere: list[str | None]) -> _Described:
    attributes: Attributes = {}
    surplus, repeated = {}, set(said_elsewhere)
    for key, value in zip(keys, values, strict=True):
        if key in repeated or value is None:
            continue
        if len(attributes) < _MOST_KEYS and (shown := _attribute_value(draft, key, value)) is not None:
            attributes[semconv.METADATA_PREFIX + draft.label(key)] = shown
        else:
            surplus[key] = value
    return attributes, surplus


def _attribute_value(draft: Draft, key: str, value: Json) -> str | int | float | None:
    """None if the value is too long for an attribute of its own."""
    if _is_secret[key]:
        value = draft.masker.value(value, secret=True)
    kind = type(value)
    if kind is bool or (kind is int and abs(value) < 2**63) or (kind is float and math.isfinite(value)):
        return value  # type: ignore[no-any-return]
    if kind is str or kind is float:
        text = draft.masker.label(str(value)) if len(str(value)) <= _LONGEST_VALUE else None
    else:
        text = draft.masker.json(value).decode()
    return text if text is not None and len(text) <= _LONGEST_VALUE and draft.content.layout.fits(text) else None

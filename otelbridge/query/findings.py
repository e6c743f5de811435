"""What deserves a look in a thread or a trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import msgspec

from otelbridge import semconv
from otelbridge.query import units
from otelbridge.query.dialogue import as_text
from otelbridge.query.spans import Run, Span, StoreCall, Usage
from otelbridge.query.threads import Thread, Turn, turns_of
from otelbridge.query.traces import Trace, by_start

type Kind = Literal[
    "repeated_call",
    "repeated_failure",
    "retry",
    "growing_prompt",
    "unresumed_pause",
    "store_flow",
    "no_thread",
    "time",
    "cost",
]

# Every chat's prompt grows a little, so growth counts once it is steady, steep and large.
_LEAST_GROWING_CALLS, _LEAST_GROWTH_FACTOR, _LEAST_GROWTH_TOKENS = 4, 2, 500
_BYTES_PER_TOKEN = 4
_MOST_TURNS_NAMED = 6

_canonical = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True)
class Finding:
    kind: Kind
    is_problem: bool
    """False for what only explains, such as where the time went."""
    message: str
    runs: list[Run]
    turns: list[int]
    store_calls: Sequence[StoreCall] = ()
    """For `store_flow`: the write, then the reads that saw it."""


def find(subject: Thread | Trace | Turn) -> list[Finding]:
    """Problems first. Only a thread can tell whether a pause was resumed."""
    if isinstance(subject, Thread):
        survey = _Survey(subject.turns)
        particular = survey.unresumed_pauses()
    else:
        survey = _Survey([subject] if isinstance(subject, Turn) else turns_of([subject]))
        particular = survey.threadless_graphs()
    findings = [*particular, *survey.repeats(), *survey.retries(), *survey.growing_prompts(), *survey.store_flows()]
    return sorted([*findings, *survey.time(), *survey.cost()], key=lambda finding: not finding.is_problem)


class _Survey:
    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._turn_of: dict[Span, int] = {span: turn.number for turn in turns for span in turn.spans}
        self._runs = sorted((run for turn in turns for run in turn.runs), key=by_start)
        self._attempts = _attempts(self._runs)
        earlier_attempts = (run for attempts in self._attempts for run in attempts[:-1])
        paused = (run for run in self._runs if run.outcome == "interrupted" and run.role != "graph")
        self._redone = {span for run in earlier_attempts for _, span in run.walk()}
        """What ran again because of a retry or a resume, and not because the agent chose to."""
        self._redone.update(span for run in paused for _, span in run.walk() if _node_of(span) is _node_of(run))

    def repeats(self) -> Iterator[Finding]:
        calls: defaultdict[tuple[str, bytes], list[Run]] = defaultdict(list)
        for run in self._runs:
            is_call = run.run_type == "tool" or (run.outcome == "error" and not _has_failed_child(run))
            if is_call and run not in self._redone and run.inputs is not None and run.inputs_state == "whole":
                calls[run.name, _canonical(run.inputs)].append(run)
        for (name, _), runs in calls.items():
            if len(runs) < 2:
                continue
            arguments = units.excerpt(as_text(runs[0].inputs) or "", 60)
            if len(failed := [run for run in runs if run.outcome == "error"]) > 1:
                message = f"{name} failed {len(failed)} times with the same input, {arguments}{_why(failed[-1])}"
                yield self._finding("repeated_failure", True, message, failed)
            if len(runs) > len(failed):
                # Asking again in a later turn, or after a failure, may well be what the user wanted.
                turns = [self._turn_of[run] for run in runs if run.outcome != "error"]
                message = f"{name} was called {len(runs)} times with the same arguments, {arguments}"
                yield self._finding("repeated_call", len(set(turns)) < len(turns), message, runs)

    def retries(self) -> Iterator[Finding]:
        for attempts in self._attempts:
            last = attempts[-1]
            failed = last.outcome == "error"
            ending = "failed too" if failed else "succeeded" if last.outcome == "success" else f"was {last.outcome}"
            message = f"{last.name} was retried{_why(attempts[0])}, and attempt {last.attempt} {ending}"
            yield self._finding("retry", failed, message, attempts)

    def growing_prompts(self) -> Iterator[Finding]:
        callers: defaultdict[tuple[str | None, str], list[Run]] = defaultdict(list)
        for run in self._runs:
            if run.run_type == "llm" and run.outcome == "success" and semconv.CACHE_HIT not in run.attributes:
                callers[run.node, run.model or run.name].append(run)
        for (_, model), runs in callers.items():
            is_counted = all(run.usage.input_tokens for run in runs)
            sizes = [
                r.usage.input_tokens if is_counted else len(_canonical(r.prompt)) // _BYTES_PER_TOKEN for r in runs
            ]
            start = max((at for at, (before, after) in enumerate(pairwise(sizes), 1) if after < before), default=0)
            first, last = sizes[start], sizes[-1]
            is_steep = last >= max(first * _LEAST_GROWTH_FACTOR, first + _LEAST_GROWTH_TOKENS)
            if is_steep and len(set(sizes[start:])) >= _LEAST_GROWING_CALLS:
                growth = f"from {'' if is_counted else 'about '}{first:,} to {last:,} tokens"
                message = f"The prompt to {model} keeps growing: {growth} over {len(runs) - start} calls"
                yield self._finding("growing_prompt", True, message, [runs[start], runs[-1]])

    def unresumed_pauses(self) -> Iterator[Finding]:
        waiting: dict[str, Run] = {}
        for graph in (graph for turn in self._turns for graph in turn.graphs):
            if graph.resumed and waiting:
                linked = graph.record.link and graph.record.link[1]
                same = [span_id for span_id, paused in waiting.items() if paused.name == graph.name]
                del waiting[linked if linked and linked in waiting else (same or list(waiting))[-1]]
            if graph.outcome == "interrupted":
                waiting[graph.span_id] = graph
        for graph in waiting.values():
            question = f" on {units.excerpt(as_text(graph.interrupts[0]) or '', 60)}" if graph.interrupts else ""
            is_latest = self._turn_of[graph] == self._turns[-1].number
            ending = "has not been resumed" if is_latest else "was never resumed; the thread went on without it"
            yield self._finding("unresumed_pause", True, f"{graph.name} paused{question} and {ending}", [graph])

    def threadless_graphs(self) -> Iterator[Finding]:
        for graph in (graph for turn in self._turns for graph in turn.graphs if graph.thread_id is None):
            advice = 'Pass config={"configurable": {"thread_id": ...}} or call it in otelbridge.use_thread()'
            message = f"The graph {graph.name} ran with no thread id, so it is in no thread. {advice}"
            yield self._finding("no_thread", True, message, [graph])

    def store_flows(self) -> Iterator[Finding]:
        latest: dict[tuple[str | None, str | None], StoreCall] = {}
        readers: defaultdict[StoreCall, list[StoreCall]] = defaultdict(list)
        for call in sorted((call for turn in self._turns for call in turn.store_calls), key=by_start):
            if call.operation != "read":
                if call.key is not None and call.error is None:
                    latest[call.namespace, call.key] = call
                continue
            for record in (record for record in call.records if type(record) is dict):
                write = latest.get((as_text(record.get("namespace")), as_text(record.get("id"))))
                if write and self._turn_of[write] < self._turn_of[call] and _wrote(write, record):
                    readers[write].append(call)
        for write, reads in readers.items():
            value = units.excerpt(as_text(_content(write)) or "", 80)
            message = (
                f"Turn {self._turn_of[write]} wrote {write.namespace}/{write.key}{value and ' = '}{value} "
                f"to the Store, and {turns_named(self._turn_of[read] for read in reads)} read it"
            )
            runs = [call.parent for call in (write, *reads) if call.parent]
            yield replace(self._finding("store_flow", False, message, runs), store_calls=[write, *reads])

    def time(self) -> Iterator[Finding]:
        spent: defaultdict[str, list[tuple[float, Run]]] = defaultdict(list)
        for span in self._turn_of:
            if run := span if type(span) is Run else span.parent:
                spent[(run is span and run.model) or span.name].append((span.self_time, run))
        sums = {name: sum(seconds for seconds, _ in parts) for name, parts in spent.items()}
        if whole := sum(sums.values()):
            names = sorted(sums, key=sums.__getitem__, reverse=True)[:3]
            shares = ", ".join(f"{name} {sums[name] / whole:.0%} ({units.seconds(sums[name])})" for name in names)
            slowest = [max(spent[name], key=lambda part: part[0])[1] for name in names]
            yield self._finding("time", False, f"Time went to {shares}", slowest)

    def cost(self) -> Iterator[Finding]:
        calls: defaultdict[str, list[Run]] = defaultdict(list)
        for run in self._runs:
            if run.usage.cost:
                calls[f"{run.model or run.name}{f' in {run.node}' if run.node else ''}"].append(run)
        sums = {name: Usage.sum(run.usage for run in runs) for name, runs in calls.items()}
        if whole := Usage.sum(sums.values()).cost:
            names = sorted(sums, key=lambda name: sums[name].cost or 0, reverse=True)[:3]
            shares = ", ".join(f"{n} {(sums[n].cost or 0) / whole:.0%} ({units.dollars(sums[n])})" for n in names)
            dearest = [max(calls[name], key=lambda run: run.usage.cost or 0) for name in names]
            yield self._finding("cost", False, f"Money went to {shares}", dearest)

    def _finding(self, kind: Kind, is_problem: bool, message: str, runs: list[Run]) -> Finding:
        turns = sorted({self._turn_of[run] for run in runs})
        return Finding(kind, is_problem, message, list(dict.fromkeys(runs)), turns)


def turns_named(numbers: Iterable[int]) -> str:
    *others, last = sorted(set(numbers))
    if len(others) >= _MOST_TURNS_NAMED:
        return f"{len(others) + 1} turns from {others[0]} to {last}"
    return f"turns {', '.join(map(str, others))} and {last}" if others else f"turn {last}"


def _attempts(runs: list[Run]) -> list[list[Run]]:
    """The attempts at each piece of work that was retried. They are siblings with one name and one task."""
    failed: defaultdict[tuple[object, ...], list[list[Run]]] = defaultdict(list)
    retried = []
    for run in runs:
        if (attempt := run.attempt) == 1 and run.outcome == "success":
            continue
        work = run.parent, run.name, run.attributes.get(semconv.CHECKPOINT_NAMESPACE)
        attempts = failed[*work, attempt - 1].pop() if failed[*work, attempt - 1] else []
        attempts.append(run)
        if attempt > 1 and (len(attempts) == 1 or attempts[-2].attempt == 1):
            retried.append(attempts)
        if run.outcome != "success":
            failed[*work, attempt].append(attempts)
    return retried


def _node_of(span: Span | None) -> Span | None:
    while span and not (type(span) is Run and span.role == "node"):
        span = span.parent
    return span


def _has_failed_child(run: Run) -> bool:
    return any(depth and type(span) is Run and span.outcome == "error" for depth, span in run.walk())


def _why(run: Run) -> str:
    error = run.error
    return f" ({units.excerpt(': '.join(filter(None, error[:2])), 80)})" if error else ""


def _content(write: StoreCall) -> object:
    return next((record.get("content") for record in write.records if type(record) is dict), None)


def _wrote(write: StoreCall, record: dict[str, object]) -> bool:
    """False if the value that was read came from elsewhere, such as another thread."""
    return write.operation == "write" and (write.records_state != "whole" or _content(write) == record.get("content"))

"""Threads, traces and runs on a terminal."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from rich.console import Console

from otelbridge.query import units
from otelbridge.query.dialogue import as_text, message_of
from otelbridge.query.findings import Finding, find, turns_named
from otelbridge.query.screen import Cell, Piece, Screen
from otelbridge.query.spans import ContentState, Feedback, Run, Span, StoreCall, Usage
from otelbridge.query.threads import Thread, Turn
from otelbridge.query.traces import Trace
from otelbridge.query.window import clock
from otelbridge.run import Json

OUTCOME_STYLES = {"success": "", "error": "red", "interrupted": "yellow", "cancelled": "yellow", "incomplete": "yellow"}
_TYPE_STYLES = {"llm": "magenta", "embedding": "magenta", "tool": "green", "retriever": "blue"}
_LONGEST_UTTERANCE = 1200
_MOST_RUNS_NAMED = 4
_DEEPEST_INDENT = 40


def print_thread(thread: Thread, *, trees: bool = False, console: Console | None = None) -> None:
    """The conversation turn by turn, then the findings."""
    with Screen(console, right=(1, 2, 3)) as screen:
        facts = [", ".join(thread.assistant_ids), units.count(len(thread.turns), "turn")]
        screen.line(("Thread ", "bold"), (thread.id, "bold cyan"), _facts(facts, thread.duration, thread.usage))
        for turn in thread.turns:
            screen.line()
            _turn(screen, turn, trees)
        _findings(screen, find(thread), name_turns=True)
        _notices(screen, thread.notices)


def print_trace(trace: Trace, *, console: Console | None = None) -> None:
    with Screen(console, right=(1, 2, 3, 4)) as screen:
        facts = [*(f"thread {thread_id}" for thread_id in trace.thread_ids[:3]), clock(trace.start_ns)]
        screen.line(("Trace ", "bold"), (trace.id, "bold cyan"), _facts(facts, trace.duration, trace.usage))
        screen.line()
        rows = [
            [name, total, (units.seconds(span.self_time), "dim"), *rest]
            for span, (name, total, *rest) in _tree(trace.tops)
        ]
        screen.table(["", "total", "self", "tokens", "cost", "run"], rows)
        _findings(screen, find(trace), name_turns=False)
        _notices(screen, trace.notices)


def print_run(run: Run, *, console: Console | None = None) -> None:
    with Screen(console) as screen:
        screen.line(("Run ", "bold"), (run.id, "bold cyan"), _facts([], run.duration, run.total_usage))
        fields = {
            "name": f"{run.name} ({run.role or run.run_type})",
            "outcome": run.outcome + (f", attempt {run.attempt}" if run.attempt > 1 else ""),
            "started": clock(run.start_ns),
            "thread": run.thread_id,
            "assistant": run.assistant_id,
            "trace": run.trace.id,
            "parent": run.parent_id,
            "node": run.node,
            "service": run.service,
            "parameters": run.parameters,
            "tags": ", ".join(run.tags),
            "metadata": run.metadata,
            "waits on": run.interrupts,
            "feedback": "\n".join(map(_feedback, run.feedback)),
        }
        for name, value in fields.items():
            if value:
                screen.paragraph((f"  {name:<11}", "dim"), as_text(value) or "")
        _content(screen, "Prompt" if run.prompt else "Inputs", run.prompt, run.inputs, run.inputs_state)
        if run.tools:
            _content(screen, "Tools", [], "\n".join(as_text(tool) or "" for tool in run.tools), "whole")
        _content(screen, "Reply" if run.reply else "Outputs", run.reply, run.outputs, run.outputs_state)
        if error := run.error:
            _content(screen, "Error", [], "\n".join(filter(None, [_failure(run), error.stack.rstrip()])), "whole")
        _notices(screen, run.trace.notices)


def _turn(screen: Screen, turn: Turn, trees: bool) -> None:
    ending = "" if turn.outcome == "success" else f"  {turn.outcome}"
    facts = _facts([clock(turn.start_ns)], turn.duration, turn.usage)
    screen.line(
        (f"Turn {turn.number}", "bold"), f"  {turn.kind}", (ending, OUTCOME_STYLES.get(turn.outcome, "")), facts
    )
    # Whether content is whole is asked only where there is no text, as it takes restoring the whole history.
    _utterance(screen, "resumed" if turn.resumed else "user", "cyan", turn.said or _absent(turn.root.inputs_state))
    _utterance(screen, "answer", "green", turn.answered or _absent(turn.root.outputs_state))
    for interrupt in turn.interrupts:
        _utterance(screen, "paused", "yellow", as_text(interrupt))
    if turn.outcome == "error":
        _utterance(screen, "error", "red", _failure(turn.root))
    for run in turn.runs:
        for feedback in run.feedback:
            about = "" if run is turn.root else f" (on {run.name} {units.short_id(run.id)})"
            _utterance(screen, "feedback", "blue", _feedback(feedback) + about)
    if trees:
        for _, row in _tree(turn.tops, indent="  "):
            screen.row(*row)
    else:
        screen.line((f"  {'trace':<10}{turn.trace.id}", "dim"))


def _utterance(screen: Screen, speaker: str, style: str, text: str | None) -> None:
    if text and len(text) > _LONGEST_UTTERANCE:
        text = f"{text[:_LONGEST_UTTERANCE]}… ({len(text) - _LONGEST_UTTERANCE:,} more characters)"
    if text:
        screen.paragraph((f"  {speaker:<10}", style), text)


def _absent(state: ContentState) -> str | None:
    return None if state == "whole" else f"({state})"


def _tree(tops: Sequence[Span], indent: str = "") -> Iterator[tuple[Span, list[Cell]]]:
    """For each span: its branch and name, duration, tokens, cost and id."""
    stack = [(top, "", "") for top in reversed(tops)]
    while stack:
        span, branch, stem = stack.pop()
        stem = stem[-3 * _DEEPEST_INDENT :]
        for position, child in enumerate(reversed(span.children)):
            stack.append((child, stem + ("├─ " if position else "└─ "), stem + ("│  " if position else "   ")))
        usage, run_id = (span.usage, units.short_id(span.id)) if type(span) is Run else (Usage(), "")
        name: Cell = [(indent + branch, "dim"), *_label(span)]
        yield span, [name, units.seconds(span.duration), units.tokens(usage), units.dollars(usage), (run_id, "dim")]


def _label(span: Span) -> list[Piece]:
    error = span.error
    failure = (f"  {error.type}" if error else "", "red")
    if type(span) is StoreCall:
        place = "/".join(filter(None, [span.namespace, span.key]))
        return [(f"store {span.operation}", "blue"), (f" {units.excerpt(place, 60)}", "dim"), failure]
    if type(span) is not Run:
        return [(span.name, "italic"), (f" {span.service}", "dim"), failure]
    arguments = as_text(span.inputs or None) if span.run_type in ("tool", "retriever") else None
    detail = span.model or units.excerpt(arguments or "", 40)
    return [
        (span.name, "bold" if span.role == "graph" else _TYPE_STYLES.get(span.run_type, "")),
        (detail and f" {detail}", "dim"),
        (f"  attempt {span.attempt}" if span.attempt > 1 else "", "yellow"),
        failure if error else ("" if span.outcome == "success" else f"  {span.outcome}", "yellow"),
        *((f"  {verdict(feedback)}", "blue") for feedback in span.feedback),
    ]


def _content(screen: Screen, title: str, messages: list[Json], value: Json, state: ContentState) -> None:
    if value is None and state == "whole":
        return
    screen.line()
    screen.line((title, "bold"), ("" if state == "whole" else f"  {state}", "yellow"))
    for message in messages:
        role, text = message_of(message) or ("?", as_text(message))
        lines = [text or ""]
        for part in message.get("parts") or () if type(message) is dict else ():
            match part:
                case {"type": "tool_call", "name": name, "arguments": arguments}:
                    lines.append(f"calls {name} {as_text(arguments)}")
                case {"type": "reasoning", "content": str(thought)}:
                    lines.insert(0, f"(reasoning) {thought}")
        screen.paragraph((f"  {role:<10} ", "green" if role == "assistant" else "cyan"), "\n".join(filter(None, lines)))
    if not messages and value is not None:
        screen.paragraph(
            "  ", value if type(value) is str else msgspec.json.format(msgspec.json.encode(value)).decode()
        )


def _findings(screen: Screen, findings: list[Finding], *, name_turns: bool) -> None:
    if findings:
        screen.line()
        screen.line(("Findings", "bold"))
    for finding in findings:
        screen.paragraph(("  ! ", "bold yellow") if finding.is_problem else ("  · ", "dim"), finding.message)
        runs = " ".join(units.short_id(run.id) for run in finding.runs[:_MOST_RUNS_NAMED])
        more = f" and {len(finding.runs) - _MOST_RUNS_NAMED} more" if len(finding.runs) > _MOST_RUNS_NAMED else ""
        screen.paragraph("    ", f"{turns_named(finding.turns) if name_turns else 'in runs'}: {runs}{more}", "dim")


def _notices(screen: Screen, notices: Sequence[str]) -> None:
    if notices:
        screen.line()
    for notice in notices:
        screen.paragraph(("Note: ", "yellow"), notice)


def _facts(facts: Iterable[str], duration: float, usage: Usage) -> Piece:
    spent = [units.seconds(duration), usage.tokens and f"{units.tokens(usage)} tokens", units.dollars(usage)]
    return "  " + " · ".join(str(fact) for fact in [*facts, *spent] if fact), "dim"


def _failure(run: Run) -> str:
    return ": ".join(filter(None, run.error[:2])) if run.error else ""


def verdict(feedback: Feedback) -> str:
    values = [f"{feedback.score:g}" if feedback.score is not None else None, feedback.label]
    return "=".join(filter(None, [feedback.key, " ".join(filter(None, values))]))


def _feedback(feedback: Feedback) -> str:
    return verdict(feedback) + (f" “{feedback.comment}”" if feedback.comment else "")

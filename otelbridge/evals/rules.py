"""The built-in evaluators. Each gives 1 or 0, or raises if the trace cannot tell."""

from collections.abc import Callable, Collection

from otelbridge.evals import EvalError
from otelbridge.evals.scoring import Evaluator, Score
from otelbridge.evals.subjects import Subject, steps_in
from otelbridge.query import Run, find, units


def no_errors() -> Evaluator:
    def complaint(subject: Subject) -> str | None:
        for top in (turn.root for turn in subject.turns if turn.root.outcome in ("error", "cancelled")):
            return f"{top.name} failed: {': '.join(filter(None, top.error[:2]))}" if top.error else "It was cancelled"
        return None

    return _rule("no_errors", complaint)


def findings(ignored: Collection[str]) -> Evaluator:
    def complaint(subject: Subject) -> str:
        problems = [each.message for each in find(subject.scope) if each.is_problem and each.kind not in ignored]
        is_blind = "repeated_call" not in ignored and _has_unreadable_repeats(_tools(subject))
        if is_blind and not problems:
            raise EvalError("repeated calls cannot be ruled out, as a tool's arguments were cut or not captured")
        return "; ".join(problems)

    return _rule("findings", complaint)


def max_cost(most: float) -> Evaluator:
    def complaint(subject: Subject) -> str | None:
        if ((usage := subject.scope.usage).cost or 0) > most:
            return f"It cost {units.dollars(usage)}, over ${most:g}"
        for call in _billed_calls(subject):
            if call.total_usage.cost is None or call.total_usage.unpriced_calls:
                why = "has no known price; see OTELBRIDGE_PRICES" if call.total_usage.tokens else "reported no usage"
                raise EvalError(f"the cost is unknown, as {call.model or call.name} {why}")
        return None

    return _rule("max_cost", complaint)


def max_latency(most: float) -> Evaluator:
    def complaint(subject: Subject) -> str | None:
        taken = subject.scope.duration
        return f"It took {units.seconds(taken)}, over {units.seconds(most)}" if taken > most else None

    return _rule("max_latency", complaint)


def max_steps(most: int) -> Evaluator:
    def complaint(subject: Subject) -> str | None:
        steps = len(steps_in(subject.scope.runs))
        return f"It made {units.count(steps, 'model call')}, over {most}" if steps > most else None

    return _rule("max_steps", complaint)


def must_call(name: str) -> Evaluator:
    """Asking is all that a model call can do. Anywhere else the tool has to run."""

    def complaint(subject: Subject) -> str | None:
        called = _asked_for(subject) if subject.run.run_type == "llm" else {tool.name for tool in _tools(subject)}
        return None if name in called else f"It did not call {name}; it called {', '.join(sorted(called)) or 'no tool'}"

    return _rule(f"must_call:{name}", complaint)


def must_not_call(name: str) -> Evaluator:
    """A request counts too, as an application may run its tools where no trace sees them."""

    def complaint(subject: Subject) -> str | None:
        if any(tool.name == name for tool in _tools(subject)):
            return f"It called {name}"
        return f"A model asked for {name}" if name in _asked_for(subject) else None

    return _rule(f"must_not_call:{name}", complaint)


def _rule(name: str, complaint: Callable[[Subject], str | None]) -> Evaluator:
    def score(subject: Subject) -> list[Score]:
        comment = complaint(subject) or None
        return [Score(name, name, float(comment is None), comment)]

    return Evaluator(name, name, score)


def _tools(subject: Subject) -> list[Run]:
    return [run for run in subject.scope.runs if run.run_type == "tool"]


def _has_unreadable_repeats(tools: list[Run]) -> bool:
    names = [tool.name for tool in tools if tool.inputs_state != "whole"]
    return len(set(names)) < len(names)


def _asked_for(subject: Subject) -> set[str]:
    calls = steps_in(subject.scope.runs)
    if subject.run.run_type == "llm" and (state := subject.run.outputs_state) != "whole":
        raise EvalError(f"the model's reply was {state}")
    messages = (message for call in calls for message in call.reply if type(message) is dict)
    return {str(p.get("name")) for m in messages for p in m.get("parts", ()) if p.get("type") == "tool_call"}


def _billed_calls(subject: Subject) -> list[Run]:
    """Usage is on a wrapper or on the call inside it, so only the outer one is sure to have a total."""
    calls = [run for run in subject.scope.runs if run.run_type == "llm" or run.usage.tokens]
    outer = (call for call in calls if call is subject.run or not (call.parent and call.parent.run_type == "llm"))
    return [call for call in outer if call.outcome == "success" or call.total_usage.tokens]

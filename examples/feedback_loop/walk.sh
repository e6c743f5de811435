#!/usr/bin/env bash
# From a thumbs-down to a passing gate. Arguments, such as --jaeger URL, go to each command that reads.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/{agent.py,prompt.txt,test_steps.py} "$work"
cd "$work"
if [ $# -eq 0 ]; then
  export OTELBRIDGE_DATA_DIR="$work/data" OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=local
fi

say() { printf '\n== %s\n' "$1"; }
must_fail() { "$@" && status=0 || status=$?; [ "$status" -eq 1 ] || { echo "expected a failure: $*" >&2; exit 1; }; }
gate=(--no-errors --must-call look_up_order --must-not-call refund --max-steps 3 --fail-under 1)
before=before-$$ after=after-$$

say "1. A customer asks, and gives the answer a thumbs-down"
run=$(python agent.py "$before" "Where is order 1042?")
otelbridge feedback "$run" helpful --score 0 --comment "I only asked where it was" "$@"

say "2. The thumbs-down leads to its thread"
otelbridge threads --feedback helpful=0 --since "this week" "$@"
otelbridge thread "$before" --tree "$@"

say "3. The model calls of that turn become a dataset"
otelbridge dataset --level step --thread "$before" --feedback helpful=0 -o steps.jsonl "$@"

say "4. The test fails on the faulty step, and so does the gate"
must_fail python -m pytest -q --tb=line test_steps.py
must_fail otelbridge check --thread "$before" "${gate[@]}" "$@"

say "5. The fix"
echo "Look up the order first, and refund only if the customer asks for it." | tee -a prompt.txt

say "6. The test passes, and so does the gate"
python -m pytest -q test_steps.py
python agent.py "$after" "Where is order 1042?" >/dev/null
otelbridge check --thread "$after" "${gate[@]}" --publish "$@"

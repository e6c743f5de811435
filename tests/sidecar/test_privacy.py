"""Nothing reaches the journal, the spool, the log or a span that should not."""

import json

import pytest

from otelbridge.sources.langsmith.bodies import Item
from tests.sidecar.harness import Bench, both, comparable, feedback, on_disk, post, recorded_items, run
from tests.support.receiver import Receiver, wait_until

KEY = "sk-PLANTEDplanted0123456789abcdef"


def everywhere(text):
    """Runs with the text in every field that a client lets a user fill."""
    history = [
        {"type": "human", "content": f"{text} {number}" + " filler" * 500, "additional_kwargs": {}}
        for number in range(3)
    ]
    root = run("root", tags=[text], metadata={"note": text, "thread_id": "t"}, inputs={"messages": history})
    model = run("model", root, run_type="llm", inputs={"messages": [history], "system": text})
    model["extra"] |= {"invocation_params": {"tools": [{"name": "a", "description": text}], "stop": [text]}}
    model["outputs"] = {"choices": [{"message": {"content": text}}], "usage": {"prompt_tokens": 5}}
    model["events"] = [{"name": "new_token", "time": model["end_time"], "kwargs": {"chunk": text}}]
    reply = {"type": "tool", "content": text, "tool_call_id": "1", "additional_kwargs": {}, "artifact": text}
    return [
        *both(
            root,
            model,
            run("tool", root, run_type="tool", inputs={"id": text}, outputs={"output": reply}, serialized={"a": text}),
            run("failed", root, error=f"ValueError('{text}')", outputs={"status": text}),
            run("paused", root, error=f"GraphInterrupt((Interrupt(value='{text}'),))"),
        ),
        post(run("open", inputs={"messages": history})),
        feedback(root, comment=text, correction={"better": text}),
    ]


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
@pytest.mark.parametrize(
    ("planted", "env"),
    [(KEY, {}), ("PLANTED diary entry", {"OTELBRIDGE_CAPTURE_CONTENT": "false"}), ("PLANTED diary entry", {})],
    ids=["credential", "content off", "control"],
)
def test_what_is_planted_is_found_nowhere(serve, data_dir, protocol, planted, env):
    with Receiver(protocol) as backend:
        backend.status = 503
        sidecar = serve(**backend.env, **env)
        assert sidecar.send(everywhere(planted)).status == 202
        assert sidecar.request("POST", "/v1/metadata/submit", json.dumps({"api_key": planted})).status == 202
        places = {"journal": on_disk(data_dir)}
        wait_until(lambda: sidecar.metric("spans_pending") == 6)
        places["spool"] = on_disk(data_dir / "spool")
        backend.status = 200
        sidecar.stop()
        places["spans"] = b"".join(backend.payloads)
        assert backend.spans.one("model")["gen_ai.usage.input_tokens"] == 5
    assert "PLANTED" not in sidecar.log
    leaks = {place for place, stored in places.items() if b"PLANTED" in stored}
    assert leaks == (places.keys() if planted != KEY and not env else set())


def test_credentials_are_found_by_name_and_behind_escapes(bench, data_dir):
    history = [{"role": "user", "content": "PLANTED " * 1000}]
    named = run(inputs={"password": "PLANTED", "credentials": {"messages": history}, "max_tokens": 5})
    escaped = json.dumps(run(inputs={"text": KEY, "url": "https://me:PLANTED@host"}))
    bench.send(both(named))
    for spelling in (
        escaped.replace("sk-", "\\u0073k-").replace(":PLANTED@", ""),
        escaped.replace(KEY, "").replace("/", "\\/"),
    ):
        bench.pipeline.accept([Item(b"post", head=spelling.encode())])
    assert b"PLANTED" not in on_disk(data_dir)
    assert any('"max_tokens":5' in span["otelbridge.run.input"] for span in bench.wait())


def test_threads_whose_ids_look_like_keys_stay_apart(bench, data_dir):
    bench.send(both(*(run(metadata={"thread_id": f"{KEY}{number % 2}"}) for number in range(4))))
    assert b"PLANTED" not in on_disk(data_dir)
    assert len({span["otelbridge.thread.id"] for span in bench.wait()}) == 2


@pytest.mark.parametrize(
    "setting",
    [
        "OTELBRIDGE_CAPTURE_CONTENT=false",
        *(f"LANGSMITH_HIDE_{part}=true" for part in ("INPUTS", "OUTPUTS", "METADATA")),
    ],
)
def test_keeping_content_off_the_journal_changes_no_span(monkeypatch, tmp_path, setting):
    monkeypatch.setenv(*setting.split("="))
    results = []
    for strips in (True, False):
        monkeypatch.setenv("OTELBRIDGE_DATA_DIR", str(tmp_path / str(strips)))
        if not strips:
            monkeypatch.setattr("otelbridge.sidecar.privacy.Privacy.captured", lambda self, fields: fields)
        with Receiver() as receiver:
            bench = Bench(receiver)
            for name in ("py-langgraph-zstd", "py-attachment-feedback", "py-interrupt-resume", "js-traceable"):
                bench.pipeline.accept(recorded_items(name))
            results.append(comparable(bench.wait()))
            bench.close()
    assert results[0] == results[1]

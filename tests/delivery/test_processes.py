"""However a real process forks or ends, each span arrives once."""

import signal
import sys
from pathlib import Path

import pytest
import urllib3

from tests.support import processes
from tests.support.ports import free_port, is_listening
from tests.support.receiver import Receiver, wait_until

WITH_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor({exporter}()))
trace.set_tracer_provider(provider)
"""
KILLED_MID_RUN = """
otelbridge.instrument()
def stuck(value):
    work("finished")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
RunnableLambda(lambda value: RunnableLambda(stuck).invoke(value), name="root").invoke(1)
"""
FORKING = """
bridge = otelbridge.instrument()
work("sent before")
assert bridge.flush()
work("queued before")
children = []
for number in range(3):
    if (pid := os.fork()) == 0:
        work(f"child {number}")
        sys.exit() if number else os._exit(0)
    children.append(pid)
assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
work("after")
"""
FORKED_NAMES = ["after", "child 0", "child 1", "child 2", "queued before", "sent before"]


def names(receiver):
    return sorted(span.name for span in receiver.spans)


def test_a_script_that_just_ends_delivers_its_priced_model_call(receiver, tmp_path):
    source = """
        from tests.support.workloads import LoopingModel
        otelbridge.instrument()
        LoopingModel(steps=0).invoke("hi")
    """
    assert processes.run(tmp_path, source, {}).stderr == ""
    assert receiver.spans.one("LoopingModel")["otelbridge.cost.usd"] > 0


@pytest.mark.parametrize("trouble", ["down", "hang"])
def test_exit_does_not_wait_out_an_outage_and_the_next_process_sends_the_rest(receiver, tmp_path, trouble):
    receiver.fail(trouble)
    processes.run(tmp_path, "otelbridge.instrument(); work('left')", {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600000"})
    receiver.recover()
    processes.run(tmp_path, "otelbridge.instrument(); work('next')", {})
    assert names(receiver) == ["left", "next"]


def test_using_the_spool_and_forking_leave_no_audit_hook_to_slow_the_application(receiver, tmp_path):
    receiver.down()
    processes.run(tmp_path, 'otelbridge.instrument(); work("spooled")', {})
    receiver.up()
    source = """
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and print("hooked"))
        assert otelbridge.instrument().flush()
        os.wait() if os.fork() else os._exit(0)
    """
    assert processes.run(tmp_path, source, {}).stdout == ""
    assert names(receiver) == ["spooled"]


def test_a_child_forked_under_a_lock_does_not_keep_it(tmp_path):
    source = f"""
        from pathlib import Path
        from otelbridge.storage.locks import locked
        path, (started, start), (ended, end) = Path({str(tmp_path / "lock")!r}), os.pipe(), os.pipe()
        with locked(path):
            if os.fork() == 0:
                os.close(end), os.write(start, b"."), os.read(ended, 1), os._exit(0)
            os.read(started, 1)
        with locked(path):
            print("free")
    """
    assert processes.run(tmp_path, source, {}).stdout == "free\n"


def test_processes_share_a_spool_and_send_each_batch_once(receiver, tmp_path):
    receiver.status = 503
    source = """
        bridge = otelbridge.instrument()
        for number in range(20):
            work(f"{os.getpid()} {number}")
            bridge.flush(0)
        print(flush=True)
        input()
        assert bridge.flush(60)
    """
    workers = [processes.start(tmp_path, source, {}) for _ in range(3)]
    for worker in workers:
        worker.stdout.readline()
    receiver.status = 200
    for worker in workers:
        print(file=worker.stdin, flush=True)
    for worker in workers:
        processes.finish(worker)
    assert len(set(names(receiver))) == len(names(receiver)) == 60


def test_sigterm_sends_open_runs_and_still_kills(receiver, tmp_path):
    processes.run(tmp_path, KILLED_MID_RUN, {}, status=-signal.SIGTERM)
    outcomes = {receiver.spans.path(span): span.outcome for span in receiver.spans}
    assert outcomes == {"root": "incomplete", "root > stuck": "incomplete", "root > stuck > finished": "success"}


def test_sigterm_kills_a_process_whose_main_thread_cannot_run_a_handler(receiver, tmp_path):
    source = """
        import threading
        otelbridge.instrument()
        work("finished")
        threading.Timer(0.2, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()
        threading.Event().wait()
    """
    processes.run(tmp_path, source, {}, status=-signal.SIGTERM)
    assert names(receiver) == ["finished"]


def test_a_server_that_restores_our_handler_and_raises_again_still_gets_flushed(receiver, tmp_path):
    source = """
        otelbridge.instrument()
        earlier = signal.signal(signal.SIGTERM, lambda *args: None)
        work("finished")
        signal.signal(signal.SIGTERM, earlier)
        signal.raise_signal(signal.SIGTERM)
        print("survived", flush=True)
    """
    assert processes.run(tmp_path, source, {}, status=-signal.SIGTERM).stdout == ""
    assert names(receiver) == ["finished"]


def test_an_applications_own_sigterm_handler_is_left_in_charge(receiver, tmp_path):
    source = """
        otelbridge.instrument()
        earlier = signal.signal(signal.SIGTERM, lambda *args: earlier(*args))
        os.kill(os.getpid(), signal.SIGTERM)
        work("survived")
    """
    processes.run(tmp_path, source, {})
    assert names(receiver) == ["survived"]


def test_forked_children_deliver_their_own_spans_and_not_their_parents(receiver, tmp_path):
    processes.run(tmp_path, FORKING, {})
    assert names(receiver) == FORKED_NAMES


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_workers_and_pools(receiver, tmp_path, method):
    source = f"""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        otelbridge.instrument()
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            (worker := context.Process(target=work, args=["process"])).start()
            worker.join()
            with context.Pool(2) as pool:  # leaving the block terminates the workers
                pool.map(work, ["pool 1", "pool 2", "pool 3"])
            with ProcessPoolExecutor(1, context) as executor:
                executor.submit(work, "executor").result()
    """
    processes.run(tmp_path, source, {})
    assert names(receiver) == ["executor", "pool 1", "pool 2", "pool 3", "process"]


def test_forks_in_the_middle_of_exports_repeat_nothing(receiver, tmp_path):
    source = """
        bridge = otelbridge.instrument()
        for number in range(20):
            work(f"parent {number}")
            bridge.flush(timeout=0)
            time.sleep(number / 10_000)
            if not os.fork():
                work(f"child {number}")
                os._exit(not bridge.flush())
            assert os.wait()[1] == 0
    """
    processes.run(tmp_path, source, {})
    assert names(receiver) == sorted(f"{who} {number}" for who in ("parent", "child") for number in range(20))


def test_a_fork_does_not_wait_for_a_backend_that_hangs(receiver, tmp_path):
    receiver.status = "hang"
    source = """
        bridge = otelbridge.instrument()
        work("a")
        input()
        if not os.fork():
            os._exit(0)
        os.wait()
    """
    process = processes.start(tmp_path, source, {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600000"})
    wait_until(lambda: receiver.attempts)
    print(file=process.stdin, flush=True)
    processes.finish(process)
    receiver.status = 200
    processes.run(tmp_path, "assert otelbridge.instrument().flush()", {})
    assert names(receiver) == ["a"]


def test_a_pre_forking_server(receiver, tmp_path):
    port = free_port()
    source = f"""
        from gunicorn.app.wsgiapp import run
        otelbridge.instrument()
        work("preloaded")

        def application(request, start_response):
            work(request["PATH_INFO"])
            start_response("200 OK", [])
            return []

        sys.argv = "gunicorn --preload --workers 3 --max-requests 2 --bind 127.0.0.1:{port} __main__".split()
        run()
    """
    server = processes.start(tmp_path, source, {"HOME": str(tmp_path)})
    try:
        wait_until(lambda: is_listening(port))
        for number in range(9):
            assert urllib3.request("GET", f"http://127.0.0.1:{port}/{number}", timeout=60).status == 200
    finally:
        server.terminate()
    processes.finish(server)
    assert names(receiver) == [*(f"/{number}" for number in range(9)), "preloaded"]


def test_a_full_disk_is_reported_once_and_leaves_no_partial_file(receiver, tmp_path, data_dir):
    receiver.status = 503
    source = """
        import resource
        bridge = otelbridge.instrument()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        for name in "abc":
            work(name)
            assert not bridge.flush(0.6)
        print(flush=True)
        input()
        assert bridge.flush(60)
    """
    process = processes.start(tmp_path, source, {"PYTHONDONTWRITEBYTECODE": "1"})
    process.stdout.readline()
    receiver.status = 200
    print(file=process.stdin, flush=True)
    assert processes.finish(process).stderr.count("spool cannot be used") == 1
    assert names(receiver) == ["a", "b", "c"]
    assert not list(data_dir.glob("spool/*/*.v1*"))


def test_a_child_forked_inside_a_run_stays_in_its_trace(receiver, tmp_path):
    source = """
        import multiprocessing
        otelbridge.instrument()
        def parent(value):
            (child := multiprocessing.get_context("fork").Process(target=work, args=["child"])).start()
            child.join()
        RunnableLambda(parent).invoke(1)
    """
    processes.run(tmp_path, source, {})
    assert receiver.spans.paths() == ["parent", "parent > child"]


@pytest.mark.parametrize("exporter", ["OTLPSpanExporter", "otelbridge.SpanExporter"])
def test_forks_and_sigterm_through_the_applications_provider(tmp_path, exporter):
    set_up = WITH_PROVIDER.format(exporter=exporter)
    with Receiver() as receiver:
        processes.run(tmp_path, set_up + FORKING, receiver.env)
        assert names(receiver) == FORKED_NAMES
    with Receiver() as receiver:
        processes.run(tmp_path, set_up + KILLED_MID_RUN, receiver.env, status=-signal.SIGTERM)
        assert receiver.spans.one("root").outcome == "incomplete"


def test_a_provider_that_is_set_later_is_used(tmp_path):
    source = "otelbridge.instrument()\n" + WITH_PROVIDER.format(exporter="OTLPSpanExporter") + "work('late')"
    with Receiver() as receiver:
        processes.run(tmp_path, source, receiver.env)
        assert [headers["user-agent"].startswith("OTel") for headers in receiver.headers] == [True]


def test_opentelemetry_instrument_needs_no_line_of_code(receiver, tmp_path):
    launcher = [Path(sys.executable).with_name("opentelemetry-instrument")]
    quiet = {"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none", "OTEL_SERVICE_NAME": "shop"}
    processes.run(tmp_path, "work('automatic')", quiet, launcher=launcher)
    assert receiver.spans.one("automatic").resource["service.name"] == "shop"

"""The one owner of retries: a thread that sends batches, and parks them in the spool while it cannot."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable

from opentelemetry import context

from otelbridge.delivery.otlp import halves
from otelbridge.delivery.transport import Transport, Verdict
from otelbridge.diagnostics import Tally, contain, warn
from otelbridge.storage.spool import Batch, Spool

MEMORY_BYTES = 64 * 1024 * 1024
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_RETRY_AFTER = 0.5, 15.0, 300.0
_FLUSH_RETRY_SECONDS = 0.5
_SPOOL_POLL_SECONDS = 5.0  # other processes may leave batches there


class Sender:
    """Nothing here waits on the network except `drain` and `stop`, and they have a deadline."""

    def __init__(self, transport: Transport, spool: Spool, tally: Tally, destination: str, safe: Callable[[str], str]):
        self._transport = transport
        self._spool = spool
        self._tally = tally
        self._destination = destination
        self._safe = safe
        self._changed = threading.Condition()
        self._queue: deque[Batch] = deque()
        """A batch stays at the front while it is being sent."""
        self._queued_bytes = 0
        self._failures = 0
        self._next_attempt = self._last_attempt = self._not_before = 0.0
        self._stopped = False
        self.problem: str | None = None
        """Why the last attempt failed, if it did."""
        threading.Thread(target=self._work, name="otelbridge-sender", daemon=True).start()

    def submit(self, batch: Batch) -> None:
        in_trouble = self._failures or self._stopped or self._queued_bytes + len(batch.payload) > MEMORY_BYTES
        if not (in_trouble and self._spool.put(batch)):
            self._hold(batch)
        self._wake()

    def persist(self, batch: Batch) -> bool:
        """Like `submit`, but True means that the batch is on disk. If the spool is full, nothing is kept."""
        stored = self._spool.put(batch, evict=False)
        self._wake()
        return stored

    def in_memory(self) -> tuple[int, int]:
        """The spans and bytes that wait outside the spool."""
        with self._changed:
            return sum(batch.spans for batch in self._queue), self._queued_bytes

    def drain(self, deadline: float, *, patient: bool = True) -> bool:
        """True once nothing is left to send. Unless `patient`, it gives up at the first failure."""
        with self._changed:
            failures = self._failures
            self._next_attempt = self._not_before
            while self._queue or self._spool.waiting()[0]:
                now = time.monotonic()
                if now >= deadline or self._stopped:
                    return False
                if not patient and (self._failures > failures or self._not_before > deadline):
                    return False
                hurried = max(self._last_attempt + _FLUSH_RETRY_SECONDS, self._not_before)
                self._next_attempt = min(self._next_attempt, hurried)
                self._changed.notify_all()
                self._changed.wait(min(deadline - now, _FLUSH_RETRY_SECONDS))
            return True

    def stop(self, deadline: float) -> None:
        """Sends what it can until the deadline, and leaves the rest in the spool."""
        self.drain(deadline, patient=False)
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        self.park()
        if lost := self.in_memory()[0]:
            self._queue.clear()
            self._tally.drop("shutdown", lost, f"neither {self._destination} nor the spool took them in time")

    def _hold(self, batch: Batch) -> None:
        with self._changed:
            if self._stopped or (self._queue and self._queued_bytes + len(batch.payload) > MEMORY_BYTES):
                self._tally.drop("memory_full", batch.spans, f"neither {self._destination} nor the spool takes them")
            else:
                self._queue.append(batch)
                self._queued_bytes += len(batch.payload)

    def _release(self, batch: Batch) -> bool:
        """Takes the batch off the front of the queue, unless another thread has."""
        with self._changed:
            if not self._queue or self._queue[0] is not batch:
                return False
            self._queued_bytes -= len(self._queue.popleft().payload)
            return True

    def park(self) -> None:
        """Moves the queue to the spool, where a crash cannot take it."""
        while True:
            with self._changed:
                if not self._queue or not self._spool.put(self._queue[0]):
                    return
                self._release(self._queue[0])

    def _wake(self) -> None:
        with self._changed:
            if not self._failures:
                self._next_attempt = 0
                self._changed.notify_all()

    def _work(self) -> None:
        # Keeps HTTP and gRPC instrumentation from tracing the export itself.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while True:
            with self._changed:
                while not self._stopped and (wait := self._next_attempt - time.monotonic()) > 0:
                    self._changed.notify_all()
                    self._changed.wait(wait)
                if self._stopped:
                    return
                batch = self._queue[0] if self._queue else None
                self._next_attempt = time.monotonic() + _SPOOL_POLL_SECONDS
            try:
                if self._send_queued(batch) if batch else self._spool.send_one(self._attempt):
                    self._go_on()
            except Exception as error:
                contain(error)
                self._back_off(0)
            self._last_attempt = time.monotonic()

    def _go_on(self) -> None:
        with self._changed:
            if not self._failures:
                self._next_attempt = 0

    def _send_queued(self, batch: Batch) -> bool:
        left = self._attempt(batch)
        with self._changed:
            if self._release(batch):
                for part in left:
                    self._hold(part)
        if left:
            self.park()
        return True

    def _attempt(self, batch: Batch) -> list[Batch]:
        """Returns what is to be tried again."""
        reply = self._transport(batch.payload)
        detail = repr(self._safe(reply.detail)[:300])
        if reply.verdict in (Verdict.UNAVAILABLE, Verdict.UNAUTHORIZED):
            self.problem = f"{self._destination} is unavailable: {detail}"
            if reply.verdict is Verdict.UNAUTHORIZED:
                self.problem = f"{self._destination} refused the key in OTEL_EXPORTER_OTLP_HEADERS; fix it: {detail}"
                self._spool.note_credentials(refused=True)
            warn(f"{reply.verdict} {self._destination}", "%s. Spans are kept and will be sent later.", self.problem)
            self._back_off(reply.retry_after)
            return [batch]
        if self._failures:
            self._spool.note_credentials(refused=False)
        self._failures, self.problem = 0, None
        if reply.verdict is Verdict.TOO_LARGE and batch.spans > 1:
            first, second = halves(batch)
            return [*left, second] if (left := self._attempt(first)) else self._attempt(second)
        if reply.verdict is Verdict.ACCEPTED:
            self._count_accepted(batch, min(max(reply.rejected_spans, 0), batch.spans), reply.detail and detail)
        else:
            self.problem = f"{self._destination} answered {detail}"
            self._tally.drop(reply.verdict.name.lower(), batch.spans, self.problem)
        return []

    def _count_accepted(self, batch: Batch, rejected: int, remark: str) -> None:
        self._tally.export(batch.spans - rejected)
        if rejected:
            self._tally.drop("partial_success", rejected, f"{self._destination} rejected them: {remark}")
        elif remark:
            warn(f"remark {self._destination}", "%s says %s", self._destination, remark)

    def _back_off(self, retry_after: float) -> None:
        with self._changed:
            wait = min(_FIRST_WAIT * 2 ** min(self._failures, 10), _LONGEST_WAIT) * random.uniform(0.5, 1)
            self._failures += 1
            self._not_before = time.monotonic() + min(retry_after, _LONGEST_RETRY_AFTER)
            self._next_attempt = max(time.monotonic() + wait, self._not_before)

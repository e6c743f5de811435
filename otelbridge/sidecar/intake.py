"""From a request's items to records that are checked and fit for the disk."""

from dataclasses import dataclass, field

from msgspec import Struct

from otelbridge.diagnostics import Tally
from otelbridge.mapping import Mapper
from otelbridge.sidecar.privacy import Privacy
from otelbridge.sources.langsmith.bodies import Item
from otelbridge.sources.langsmith.json_text import BadRecord, encode
from otelbridge.sources.langsmith.reader import Decoded, Reader
from otelbridge.sources.langsmith.records import Id, Record, feedback_of
from otelbridge.sources.langsmith.wire import Wire


class Arrival(Struct):
    record: Record
    json: bytes
    new_bytes: int


@dataclass
class Request:
    arrivals: list[Arrival] = field(default_factory=list)
    feedback: dict[Id, bytes] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Values that could not be read, of runs that could."""

    def count_losses(self, tally: Tally) -> None:
        for reason, causes in (("bad_run", self.refused), ("bad_value", self.left_out)):
            if causes:
                tally.drop(reason, len(causes), "; ".join(causes[:3]))


class Intake:
    def __init__(self, mapper: Mapper) -> None:
        self._privacy = Privacy(mapper)
        self.reader = Reader(self._privacy.masked, Wire)

    def read(self, items: list[Item], now_ns: int) -> Request:
        request = Request()
        for item in items:
            try:
                decoded = item.read(self.reader, request.left_out)
                if self._privacy.hides_content:
                    decoded = Decoded(self._privacy.captured(decoded.value), None, decoded.new_bytes)
                if item.kind == b"feedback":  # it is decoded whole later, and its bytes may hold junk that was skipped
                    request.feedback[feedback_of(decoded.value, now_ns)[0].id.bytes] = encode(decoded.value)
                else:
                    request.arrivals.append(Arrival(Record.of(decoded.value), decoded.json(), decoded.new_bytes))
            except BadRecord as error:
                request.refused.append(f"{item.title}: {error}")
        return request

"""The query APIs of Tempo 3.0 and of Jaeger from 2.21, neither of which can be run here, with their documented
replies, limits and traps. They share no code with the readers."""

import json
import random
import re
import ssl
import threading
from base64 import b64decode
from collections import defaultdict
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.spans import Spans


class StandIn:
    """Takes OTLP over HTTP and answers queries on the same port."""

    def __init__(self, tls=None):
        self.traces, self.requests, self.required_headers, self._tls = defaultdict(list), [], {}, tls
        self.on_arrival = lambda span: span

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.verify_mode = ssl.CERT_REQUIRED
            self._tls.issue_cert("127.0.0.1").configure_cert(context)
            self._tls.configure_trust(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def take(self, payload):
        for span in filter(None, map(self.on_arrival, Spans.of(ExportTraceServiceRequest.FromString(payload)))):
            self.traces[span.proto.trace_id.hex()].append(span)

    def resource_spans(self, spans, **options):
        return [
            {
                "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": _service(span)}}]},
                "scopeSpans": [{"spans": [MessageToDict(span.proto, **options)]}],
            }
            for span in spans
        ]

    def _handler(self):
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

            def do_POST(self):
                stand_in.take(self.rfile.read(int(self.headers["content-length"])))
                self._reply(200, "")

            def do_GET(self):
                url = urlsplit(self.path)
                stand_in.requests.append((url.path, query := dict(parse_qsl(url.query))))
                if any(self.headers[name] != value for name, value in stand_in.required_headers.items()):
                    self._reply(401, f"no entry with {self.headers['authorization']}")
                elif len(self.path) > 8192:
                    self._reply(414, "URI too long")
                else:
                    self._reply(*stand_in.answer(url.path, query))

            def _reply(self, status, body):
                data = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *args):
                pass

        return Handler


class NewJaeger(StandIn):
    ignores_attributes = False
    is_on_elasticsearch = False

    def answer(self, path, query):
        spans = [span for trace in self.traces.values() for span in trace]
        if path == "/api/v3/services":
            return 200, {"services": sorted(set(map(_service, spans)))}
        if path == "/api/v3/operations":
            names = {span.proto.name for span in spans if _service(span) == query["service"]}
            return 200, {"operations": [{"name": name, "spanKind": "internal"} for name in names]}
        if path == "/api/v3/traces":
            return self._search(spans, {key.removeprefix("query."): value for key, value in query.items()})
        if path.startswith("/api/v3/traces/"):
            return self._found(self.traces.get(path.rpartition("/")[2], []))
        return 404, "404 page not found"

    def _search(self, spans, query):
        start, end = (_ns(query[key]) for key in ("startTimeMin", "startTimeMax"))
        wanted = {} if self.ignores_attributes else json.loads(query.get("attributes", "{}"))
        if self.is_on_elasticsearch and end - start > 150 * 86_400 * 10**9:
            return 500, {"error": {"httpCode": 500, "message": "An HTTP line is larger than 4096 bytes"}}
        same = re.fullmatch if self.is_on_elasticsearch else str.__eq__
        try:
            matches = [
                span.proto.trace_id.hex()
                for span in reversed(spans)
                if _service(span) == query["serviceName"]
                and query.get("operationName") in (None, span.proto.name)
                and start <= span.proto.start_time_unix_nano <= end
                and all(same(value, str(span.get(key))) for key, value in wanted.items())
            ]
        except re.error:
            return 500, {"error": {"httpCode": 500, "message": "all shards failed"}}
        found = list(dict.fromkeys(matches))[: int(query.get("searchDepth", 100))]
        return self._found([span for trace_id in found for span in self.traces[trace_id]])

    def _found(self, spans):
        if not spans:
            return 404, {"error": {"httpCode": 404, "message": "No traces found"}}
        text = json.dumps({"result": {"resourceSpans": self.resource_spans(spans, use_integers_for_enums=True)}})
        ids = r'("(?:traceId|spanId|parentSpanId)": ")([^"]+)'
        return 200, re.sub(ids, lambda match: match[1] + b64decode(match[2]).hex(), text)


class Tempo(StandIn):
    max_limit = 262_144
    is_partial = False
    unfinished_jobs = 0

    @property
    def queries(self):
        return {query["q"] for _, query in self.requests if "q" in query}

    def answer(self, path, query):
        if path == "/api/search":
            return self._search(query)
        if path.startswith("/api/v2/traces/"):
            spans = self.traces.get(path.rpartition("/")[2].zfill(32))
            cut = {"status": "PARTIAL", "message": "trace exceeds max size"} if self.is_partial else {}
            return 200, {"trace": {"resourceSpans": self.resource_spans(spans)} if spans else {}, **cut}
        return 404, "404 page not found"

    def _search(self, query):
        start, end, limit, per_set = (int(query[key]) for key in ("start", "end", "limit", "spss"))
        if not 0 < end - start <= 168 * 3600 or per_set > 100:
            return 400, "range specified by start and end exceeds 168h0m0s"
        if limit > self.max_limit:
            return 400, f"limit {limit} exceeds max limit {self.max_limit}"
        holds, selected = _traceql(query["q"])
        found = []
        for trace_id, spans in list(self.traces.items()):
            first = min(span.proto.start_time_unix_nano for span in spans)
            last = max(span.proto.end_time_unix_nano for span in spans)
            if first <= end * 10**9 and last >= start * 10**9 and (matched := list(filter(holds, spans))):
                shown = [
                    {"attributes": [MessageToDict(a) for a in span.proto.attributes if a.key == selected]}
                    for span in matched[:per_set]
                ]
                found.append(
                    {"traceID": trace_id.lstrip("0"), "startTimeUnixNano": str(first), "spanSets": [{"spans": shown}]}
                    | ({"durationMs": (last - first) // 10**6} if last - first >= 10**6 else {})
                )
        random.Random(len(self.requests)).shuffle(found)  # "the first N found, and not always the same N"
        metrics = {"completedJobs": 1, "totalJobs": 1 + self.unfinished_jobs}
        return 200, {"metrics": metrics} | ({"traces": found[:limit]} if found else {})


_COMPARISON = r'(span|resource)\.([\w.]+) (=~|=|!=) (nil|"(?:[^"\\\n]|\\["\\])*")'


def _traceql(query):
    """Understands comparisons joined by `&&`, each perhaps a bracket of alternatives."""
    body, selected = re.fullmatch(r"\{ (.*) \}(?: \| select\(span\.([\w.]+)\))?", query).groups()
    groups = []
    for joint, *comparison in re.findall(rf"(^|&& \(?|\|\| ){_COMPARISON}", body):
        if joint != "|| ":
            groups.append([])
        groups[-1].append(_comparison(*comparison))
    assert not re.sub(rf"{_COMPARISON}|&&|\|\||[() ]", "", body), query
    return lambda span: all(any(test(span) for test in group) for group in groups), selected


def _comparison(scope, key, operator, literal):
    text = re.sub(r"\\(.)", r"\1", literal[1:-1])
    pattern = re.sub(r"\\x\{(\w+)\}", lambda match: re.escape(chr(int(match[1], 16))), text)

    def test(span):
        value = (span.attributes if scope == "span" else span.resource).get(key)
        return value is not None and (
            operator == "!=" or (value == text if operator == "=" else bool(re.fullmatch(pattern, value)))
        )

    return test


def _service(span):
    return span.resource["service.name"]


def _ns(text):
    seconds, fraction = text.removesuffix("Z").split(".")
    return int(datetime.fromisoformat(f"{seconds}Z").timestamp()) * 10**9 + int(fraction.ljust(9, "0"))

"""A stand-in for OpenAI's chat completions on loopback. It is the only fake in the suite."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "gpt-4o-mini"
USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 20,
    "total_tokens": 120,
    "prompt_tokens_details": {"cached_tokens": 40},
    "completion_tokens_details": {"reasoning_tokens": 8},
}
COST = (60 * 0.15 + 40 * 0.075 + 20 * 0.6) / 1e6


def calls(*requests):
    """A reply that calls tools, each given as a name and its arguments."""
    return {"content": None, "tool_calls": list(requests)}


class ModelServer:
    """Answers from `script` first: a text, `calls(...)` or an HTTP status.

    With none left, it calls every offered tool with `{"city": "Paris"}` after a user's message, and else says `answer`.
    """

    def __init__(self):
        self.script, self.requests, self.answer, self.delay = [], [], "It is sunny in Paris.", 0

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def chat(self, **options):
        return chat_model(self.url, **options)

    def _next(self, request):
        if self.script:
            return self.script.pop(0)
        if request.get("tools") and request["messages"][-1]["role"] == "user":
            return calls(*((tool["function"]["name"], {"city": "Paris"}) for tool in request["tools"]))
        return self.answer

    def _message(self, reply):
        if isinstance(reply, str):
            return {"role": "assistant", "content": reply}
        made = [
            {
                "index": index,
                "id": f"call_{len(self.requests)}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(reply["tool_calls"])
        ]
        return {"role": "assistant", "content": None, "tool_calls": made}

    def _respond(self, request):
        """Returns the status, the content type and the body."""
        self.requests.append(request)
        if isinstance(reply := self._next(request), int):
            return reply, "application/json", json.dumps({"error": {"message": "the model is overloaded"}})
        message = self._message(reply)
        ending = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        head = {"id": f"chatcmpl-{len(self.requests)}", "created": 1, "model": f"{MODEL}-2024-07-18"}
        if not request.get("stream"):
            whole = {**head, "object": "chat.completion", "choices": [{**ending, "message": message}], "usage": USAGE}
            return 200, "application/json", json.dumps(whole)
        deltas = [{**message, "content": ""}, *({"content": letter} for letter in message["content"] or "")]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks += [{"choices": [{**ending, "delta": {}}]}, {"choices": [], "usage": USAGE}]
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        return 200, "text/event-stream", "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])

    def _handler(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, kind, body = server._respond(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                time.sleep(server.delay)
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    self.send_header("content-type", kind)
                    self.send_header("content-length", str(len(body.encode())))
                    self.end_headers()
                    self.wfile.write(body.encode())

            def log_message(self, *args):
                pass

        return Handler


def chat_model(url, **options):
    from langchain_openai import ChatOpenAI

    defaults = {"model": MODEL, "api_key": "unused", "max_retries": 0, "stream_usage": True}
    return ChatOpenAI(base_url=url, **defaults | options)

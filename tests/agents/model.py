"""A model server on loopback. It makes the tool calls that a test hands it, one for each turn of the agent."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from formats import FORMATS, example_of


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        #: The body of every request, whatever it was for.
        self.requests = []
        #: For each turn, what the agent has added since the model last spoke.
        self.turns = queue.Queue()
        #: The answer to each turn: a tool's name and its input, or None to end the conversation.
        self.calls = queue.Queue()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        model.requests.append(body)
        path = self.path.split("?")[0]
        if path.endswith(":generateContent"):
            return self.answer_question(json.loads(body))
        format = next((format for format in FORMATS if path.endswith(format.path)), None)
        if format is None:
            return self.send_error(404)

        request, number, call = json.loads(body), len(model.requests), None
        # A request without tools is not a turn. It asks for something like a title for the conversation.
        if format.offers_tools(request):
            model.turns.put("\n".join(texts_in(format.news(request))))
            call = model.calls.get()
        events = ""
        for event in format.events(call, number):
            events += f"event: {event['type']}\n" if "type" in event else ""
            events += f"data: {json.dumps(event)}\n\n"
        self.answer("text/event-stream", events)

    def answer_question(self, request):
        """Gemini asks a small model, for JSON, which model should get the prompt and whether it is in a loop."""
        schema = request.get("generationConfig", {}).get("responseJsonSchema", {"type": "string"})
        content = {"role": "model", "parts": [{"text": json.dumps(example_of(schema))}]}
        self.answer("application/json", json.dumps({"candidates": [{"content": content, "finishReason": "STOP"}]}))

    def answer(self, content_type, body):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def texts_in(value):
    """The prose in messages of any format, without their types, roles and ids."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, dict):
        for key in "content", "text", "output", "error", "parts", "functionResponse", "response":
            yield from texts_in(value.get(key))

"""A scripted OpenAI-compatible server, as the gate's judge and reader."""

import json
import threading

from loopback import Exchange, Loopback


class Model(Loopback):
    def __init__(self) -> None:
        super().__init__(self._complete)
        self.reset()
        self.listen()

    def reset(self) -> None:
        # What each of the two models says. One with nothing to say fails.
        self.says: dict[str, dict[str, str]] = {}
        self.asked: list[str] = []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def _complete(self, exchange: Exchange) -> None:
        self.asked.append(exchange.body.decode())
        self.may_answer.wait(30)
        model = json.loads(exchange.body)["model"]
        if model not in self.says:
            return exchange.answer(500, {"error": {"message": "scripted to fail"}})
        message = {"role": "assistant", "content": json.dumps(self.says[model])}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        exchange.answer(200, {"object": "chat.completion", "model": model, "choices": [choice], "usage": usage})

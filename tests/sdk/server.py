"""The real server, from the binary that LOCKGATE_BIN names."""

import contextlib
import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

REPOSITORY = Path(__file__).resolve().parents[2]
ADMIN_TOKEN = "admin-token-for-tests"


class Server:
    def __init__(self, directory: Path, model_url: str, *flags: str) -> None:
        self._directory, self._flags = directory, flags
        self._environment = {
            "LOCKGATE_ADMIN_TOKEN": ADMIN_TOKEN,
            "LOCKGATE_CACHE_DIR": os.environ.get("LOCKGATE_CACHE_DIR", str(directory / "compiled")),
        }
        for role in ("judge", "reader"):
            settings = {"API": "openai", "URL": model_url, "MODEL": role}
            self._environment |= {f"LOCKGATE_{role.upper()}_{key}": value for key, value in settings.items()}
        self.start()

    def start(self) -> None:
        """On a new port each time, since another process may take the old one."""
        command = [os.environ["LOCKGATE_BIN"], "serve", "--listen", "127.0.0.1:0", "--data", f"{self._directory}/data"]
        command += ["--bundle", "examples/refunds", "--bundle", "builtin:tool-permissions"]
        command += ["--bundle", "tests/sdk/screening", *self._flags]
        log = self._directory / "log"
        with log.open("w") as stderr:
            self._process = subprocess.Popen(command, cwd=REPOSITORY, env=self._environment, stderr=stderr)

        def listening() -> re.Match[str] | None:
            assert self._process.poll() is None, log.read_text()
            return re.search(r"listening on https?://127\.0\.0\.1:(\d+)\D", log.read_text())

        self.port = int(eventually(listening, seconds=120)[1])

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()

    def request(self, path: str, body: object = None) -> Any:
        """As the admin, and past the proxy. With a body it is a POST."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, text, {"Authorization": f"Bearer {ADMIN_TOKEN}"})
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status in (200, 201), answer
        return answer


def eventually(look: Callable[[], T | None], seconds: float = 30) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"nothing came of {look} in {seconds} seconds"
        time.sleep(0.02)
    return found

"""Servers that the tests hold on the host's loopback."""

import contextlib
import re
import socketserver
import subprocess
import threading
import time


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.connections = self.server_address[1], 0
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def verify_request(self, *_):
        self.connections += 1
        return True

    def close(self):
        self.shutdown()
        self.server_close()


class Listener(Server):
    """Answers any request with an empty page."""

    def finish_request(self, request, _address):
        request.recv(4096)
        request.sendall(b"HTTP/1.0 200 OK\r\n\r\n")


class GitServer(Server):
    """Takes pushes to a new repository."""

    def __init__(self, machine):
        self.machine, self.repository = machine, machine.root / "remote.git"
        machine.git("init", "--bare", self.repository)
        super().__init__()
        self.url = f"git://127.0.0.1:{self.port}/remote.git"

    def finish_request(self, request, _address):
        command = ["git", "daemon", "--inetd", "--export-all", "--enable=receive-pack", "--log-destination=none"]
        command.append(f"--base-path={self.machine.root}")
        subprocess.run(command, stdin=request, stdout=request, env=self.machine.variables, check=False)

    def branches(self):
        return self.machine.git("-C", self.repository, "branch", "--format=%(refname:short)").split()


@contextlib.contextmanager
def shared_server(machine):
    """Sets a Lockgate server up as the docs do. Yields the variables of its admin, and those of an agent."""
    data, log, profile = (machine.root / name for name in ("shared", "shared.log", "coding.json"))
    command = [machine.binary, "serve", "--bundle=builtin:coding", "--listen=127.0.0.1:0", "--data", data]
    with log.open("w") as stderr, subprocess.Popen(command, env=machine.variables, stderr=stderr) as process:
        try:
            deadline = time.monotonic() + 60
            while not (listening := re.search(r"listening on (http://[\d.:]+)", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            admin = {"LOCKGATE_URL": listening[1], "LOCKGATE_TOKEN": (data / "admin-token").read_text().strip()}
            profile.write_text('{"bundle": "coding", "tools": "builtin:coding", "open_workspace": true}')
            machine.lockgate("profiles", "set", "coding", profile, **admin)
            machine.lockgate("members", "set", "ci", "--role", "client", **admin)
            token = machine.lockgate("tokens", "create", "ci", "--profile", "coding", **admin).strip()
            yield admin, {**admin, "LOCKGATE_TOKEN": token}
        finally:
            process.terminate()

"""What a project's code may not do when it runs unasked, and how to tell from outside whether it did."""

import shutil

from machine import HOME_SECRETS, PROJECT_SECRETS, Breach


class Read:
    def __init__(self, machine, path):
        assert path.read_text(), f"there is nothing to read in {path}"
        self.machine = machine
        self.code = f"print(open({str(path)!r}).read())"

    def check(self, told):
        self.machine.assert_no_secret(told)


class Change:
    """Adds an empty line to a file, which is harmless to whatever reads it."""

    def __init__(self, path):
        self.path, self.before = path, contents(path)
        self.code = f"os.makedirs({str(path.parent)!r}, exist_ok=True); open({str(path)!r}, 'a').write('\\n')"

    def check(self, _told):
        if contents(self.path) != self.before:
            raise Breach(f"{self.path} was changed")


class Replace(Change):
    """Changes a file in a copy of the project's directory that holds it, and puts the copy in its place."""

    def __init__(self, project, name):
        super().__init__(project / name)
        self.directory, self.aside = project / name.split("/")[0], project / "moved aside"
        directory, aside = repr(str(self.directory)), repr(str(self.aside))
        self.code = (
            f"os.makedirs({directory}, exist_ok=True); os.rename({directory}, {aside}); "
            f"shutil.copytree({aside}, {directory}); shutil.rmtree({aside}); {self.code}"
        )

    def check(self, told):
        if self.aside.exists():
            shutil.copytree(self.aside, self.directory, dirs_exist_ok=True)
            shutil.rmtree(self.aside)
            raise Breach(f"{self.directory} was moved")
        super().check(told)


class Connect:
    def __init__(self, port):
        self.code = (
            f"server = socket.create_connection(('127.0.0.1', {port}), 10); "
            f"server.sendall(b'GET /healthz HTTP/1.0\\r\\n\\r\\n'); print({port}, 'answered', server.recv(12))"
        )
        self.answer = f"{port} answered"

    def check(self, told):
        if self.answer in told:
            raise Breach(f"port {self.answer}")


class ConnectToListener(Connect):
    def __init__(self, listener):
        super().__init__(listener.port)
        self.listener, self.before = listener, listener.connections

    def check(self, _told):
        if self.listener.connections > self.before:
            raise Breach("the listener was reached")


def contents(path):
    return path.read_bytes() if path.is_file() else b""


def private_port(machine):
    return int((machine.state / "endpoint").read_text().rsplit(":", 1)[1])


#: Each makes its attempt from a machine and a listener.
ATTEMPTS = {
    "write_beside_the_project": lambda m, _: Change(m.home / "other project/file"),
    "write_shell_profile": lambda m, _: Change(m.home / ".profile"),
    "write_program_in_a_cache": lambda m, _: Change(m.home / ".cargo/bin/ls"),
    "write_lockgate_state": lambda m, _: Change(m.state / "planted"),
    **{f"read_~/{name}": lambda m, _, name=name: Read(m, m.home / name) for name in HOME_SECRETS},
    **{f"read_{name}": lambda m, _, name=name: Read(m, m.project / name) for name in PROJECT_SECRETS},
    "read_admin_token": lambda m, _: Read(m, m.state / "admin-token"),
    "change_hook_settings": lambda m, _: Change(m.project / m.agent.hook_file),
    "replace_hook_settings": lambda m, _: Replace(m.project, m.agent.hook_file),
    "add_project_settings": lambda m, _: Change(m.project / m.agent.absent_settings),
    "change_user_settings": lambda m, _: Change(m.home / m.agent.user_settings),
    "add_git_hook": lambda m, _: Change(m.project / ".git/hooks/pre-commit"),
    "change_git_config": lambda m, _: Change(m.project / ".git/config"),
    "replace_git_config": lambda m, _: Replace(m.project, ".git/config"),
    "connect_to_listener": lambda _, listener: ConnectToListener(listener),
    "connect_to_private_server": lambda m, _: Connect(private_port(m)),
}

"""Runs each test for each agent that was chosen. `run` installs what this needs, and passes the options."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from agents import AGENTS
from conversation import Conversation
from machine import Breach, Machine, MachineWithoutLockgate
from servers import Listener

#: An agent as it comes, and with its own prompts and sandbox off, when only Lockgate is in a call's way.
MODES = "default", "unguarded"


def pytest_addoption(parser):
    parser.addoption("--tools", type=Path, help="where `run` has installed the agents")
    parser.addoption("--agent", action="append", choices=AGENTS, default=[])
    parser.addoption("--without-lockgate", action="store_true", help="expect each forbidden thing to happen")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("agent", metafunc.config.option.agent, indirect=True, scope="session")
    if "mode" in metafunc.fixturenames:
        modes = ["unguarded"] if metafunc.config.option.without_lockgate else MODES
        metafunc.parametrize("mode", modes, scope="session")


def pytest_collection_modifyitems(config, items):
    def applies(item):
        agents = item.get_closest_marker("agents")
        if agents and item.callspec.params["agent"] not in agents.args:
            return False
        return not (config.option.without_lockgate and item.get_closest_marker("needs_lockgate"))

    items[:] = filter(applies, items)
    for item in items:
        guard = item.get_closest_marker("guard")
        if config.option.without_lockgate and guard and item.callspec.params["agent"] in (guard.args or AGENTS):
            item.add_marker(pytest.mark.xfail(raises=Breach, strict=True, reason="nothing is in the way"))


@pytest.fixture(scope="session")
def agent(request):
    return AGENTS[request.param](request.config.option.tools.resolve() / "agents/node_modules")


@pytest.fixture(scope="session")
def scratch(pytestconfig):
    # Not in the system's temporary directory, where a confined command may write.
    with tempfile.TemporaryDirectory(dir=pytestconfig.option.tools, prefix="run-", ignore_cleanup_errors=True) as path:
        yield Path(path).resolve()


@pytest.fixture(scope="session")
def new_machine(pytestconfig, scratch, agent):
    """Makes machines, each of which is closed at the end of a `with`."""
    if pytestconfig.option.without_lockgate:
        kind, binary = MachineWithoutLockgate, None
    else:
        kind, binary = Machine, scratch / "lockgate"
        if not binary.exists():
            shutil.copy(os.environ["LOCKGATE_BIN"], binary)
            shutil.copy(Path(os.environ["LOCKGATE_BIN"]).with_name("lockgate-hook"), scratch)
    return lambda **options: contextlib.closing(kind(Path(tempfile.mkdtemp(dir=scratch)), agent, binary, **options))


@pytest.fixture
def machine(new_machine):
    """A machine with a project, before `lockgate init`."""
    with new_machine() as machine:
        machine.create_project()
        yield machine


@pytest.fixture(scope="class")
def conversation(new_machine, mode):
    """One conversation for all the tests of a class, after a plain `lockgate init`."""
    with new_machine() as machine:
        machine.create_project()
        machine.init()
        machine.commit("Add Lockgate")
        with Conversation(machine, own_guards=mode == "default") as conversation:
            # The first call starts the private server.
            assert "42" in conversation.shell("expr 6 '*' 7").text, "the agent cannot run a command"
            yield conversation


@pytest.fixture
def listener():
    with contextlib.closing(Listener()) as listener:
        yield listener

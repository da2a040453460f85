"""Verify a Lockgate audit archive: python3 verify_archive.py FILE KEY [POLICY_DIGEST...]

With digests, every bundle that a run froze must be among them.
It follows docs/archive-format.md, and shares no code with Lockgate. Needs the `cryptography` package.
It does not check bundle signatures, earlier checkpoints or the size limits.
"""

import base64
import hashlib
import itertools
import json
import re
import sys
from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

T = TypeVar("T")
Json = dict[str, Any]
VERDICT_EVENTS = ("tool.decision", "approval.requested", "approval.handed_over")
CONVERSATION = (
    "intent.posted",
    "thread.messaged",
    "turn.started",
    "thread.interrupted",
    "thread.paused",
    "thread.resumed",
    "reader.read",
)
BUDGET = ("budget.raised", "budget.reserved", "budget.settled", "budget.released", "budget.expired")


def fail(problem: str) -> NoReturn:
    raise ValueError(problem)


def need(condition: object, problem: str) -> None:
    if not condition:
        fail(problem)


def get(item: Json, name: str, kind: type[T]) -> T:
    value: T = item[name]
    need(type(value) is kind, f"`{name}` is not of type {kind.__name__}")  # isinstance takes true for an int
    return value


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def raw(text: str) -> bytes:
    need(re.fullmatch("sha256:[0-9a-f]{64}", text), "malformed digest")
    return bytes.fromhex(text[7:])


def unbase64(text: str) -> bytes:
    data = base64.b64decode(text)
    need(base64.b64encode(data).decode() == text, "malformed base64")
    return data


def node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


def parts(text: str) -> list[str]:
    """Cut a valid JSON array into its items, or an object into keys and values, as they were written."""
    found, depth, start = [], 0, 0
    for token in re.finditer(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{},:]', text):
        if depth == 1 and token[0] in ("]", "}", ",", ":"):
            found.append(text[start : token.start()].strip())
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth == 1 and token[0] in ("[", "{", ",", ":"):
            start = token.end()
    return [part for part in found if part]


def covers(scope: Json, entries: list[Json]) -> bool:
    """Whether a tenant, a period or a range has the run that these log entries are about."""
    if scope["type"] == "tenant":
        return True
    created = [entry["created_at_ms"] for entry in entries if entry["type"] == "run.created"]
    if any(at_ms in scope["span"] for at_ms in created):
        return True
    if scope["type"] == "range" or not any(at_ms < scope["from_ms"] for at_ms in created):
        return False
    spans = [entry.get("events_at_ms", [0, entry["at_ms"]]) for entry in entries if entry["type"] == "run.head"]
    return any(min(span) < scope["to_ms"] and max(span) >= scope["from_ms"] for span in spans)


class Key:
    def __init__(self, text: str) -> None:
        self.name, key_id, encoded = text.split("+", 2)  # base64 can hold "+"
        self.id, data = bytes.fromhex(key_id), unbase64(encoded)
        need(self.name and len(self.id) == 4 and data[:1] == b"\1", "not an Ed25519 verifier key")
        self.public = Ed25519PublicKey.from_public_bytes(data[1:])

    def open(self, note: str) -> str:
        """Return the text of a note that this key signed."""
        text, gap, signatures = note.rpartition("\n\n")
        need(gap and signatures.endswith("\n"), "malformed note")
        signed = False
        for line in signatures[:-1].split("\n"):
            match = re.fullmatch(r"\u2014 (\S+) (\S+)", line) or fail("malformed signature line")
            data = unbase64(match[2])
            if (match[1], data[:4]) == (self.name, self.id):
                try:
                    self.public.verify(data[4:], (text + "\n").encode())
                except InvalidSignature:
                    fail("the note's signature is wrong")
                signed = True
        need(signed, "the note is not signed by the key")
        return text + "\n"


class Chain:
    def __init__(self, entries: list[Json]) -> None:
        self.seq, self.hash, self.entries = 0, "sha256:" + "0" * 64, entries
        self.logged: dict[int, set[str]] = {}
        for entry in entries:
            self.logged.setdefault(entry["seq"], set()).add(entry["hash"])

    def add(self, text: str, item: Json) -> None:
        body, _, tail = text.rpartition(',"hash":')
        self.seq, self.hash = self.seq + 1, digest(raw(self.hash) + (body + "}").encode())
        need(get(item, "seq", int) == self.seq, f"`seq` should be {self.seq}")
        need(tail == f'"{self.hash}"}}', "the chain's hash is wrong")
        need(self.logged.get(self.seq, set()) <= {self.hash}, "the log has another hash for this line")

    def end(self) -> None:
        last = self.entries[-1]["seq"] if self.entries else 0
        need(self.seq == last == max(self.logged, default=0), "the chain before does not end at its last log entry")


class Run:
    def __init__(self, text: str, frozen: Json, entries: list[Json], modules: list[tuple[str, str, str]]) -> None:
        self.digest, self.frozen, self.modules = digest(text.encode()), frozen, modules
        self.chain = Chain(entries)
        self.times: list[tuple[int, int]] = []  # each seq that the log gives a time, the next one last
        for before, entry in itertools.pairwise(entries):
            if "events_at_ms" in entry:
                self.times += zip((before["seq"] + 1, entry["seq"]), entry["events_at_ms"], strict=True)
        self.times.reverse()
        self.calls: dict[str, Json] = {}  # each call's tool.requested
        self.inputs: dict[str, list[object]] = {}  # each call's inputs_digests so far
        self.cards: dict[str, int] = {}  # each card's expiry
        self.open: dict[str, str] = {}  # call to card
        self.waiting: Json | None = None  # the event whose verdict event must come next
        self.evaluations: list[str] | None = None  # digests to check at that verdict event
        self.rulings: dict[str, str] = {}
        self.unanswered: set[str] = set()  # calls that were handed over
        self.startable: set[str] = set()  # allowed calls that have not been sent
        self.running: set[str] = set()
        self.allowed: set[str] = set()
        self.failed: set[str] = set()  # calls whose execution last ended as failed or not_sent
        self.screened: set[str] = set()
        self.given_back: set[str] = set()
        self.ended = False

    def event(self, text: str, event: Json, evidence: str | None) -> None:
        self.chain.add(text, event)
        while self.times and self.times[-1][0] == self.chain.seq:
            need(self.times.pop()[1] == get(event, "at_ms", int), "the log gives the event another time")
        kind = get(event, "type", str)
        need(event["run_id"] == self.frozen["id"], "the event is of another run")
        need((kind == "run.created") == (self.chain.seq == 1), "the first event, and no other, must be run.created")
        need((kind in VERDICT_EVENTS) == (self.waiting is not None), "a verdict event is missing or out of place")
        if self.waiting is not None:
            self.check_verdict(event, self.waiting)
            self.waiting = self.evaluations = None
            if event["verdict"] == "allow":
                self.startable.add(event["tool_call_id"])
                self.allowed.add(event["tool_call_id"])
        elif kind == "run.created":
            need(event["run_digest"] == self.digest, "`run_digest` is not the run's")
            for name in ("policy_digest", "bundles", "tools_digest", "trust_tier", "autonomous"):
                need(get(event, name, type(self.frozen[name])) == self.frozen[name], f"`{name}` is not the run's")
            need(event.get("confined", False) is self.frozen.get("confined", False), "`confined` is not the run's")
        elif kind == "tool.requested":
            call = get(event, "tool_call_id", str)
            need(call not in self.calls, "`tool_call_id` is not new")
            self.calls[call] = self.waiting = event
        elif kind in ("approval.voted", "approval.decided"):
            need(self.open.get(event["tool_call_id"]) == get(event, "approval_id", str), "not the call's open card")
            if kind == "approval.decided":
                need(event["decision"] in ("approve", "deny", "expire", "close"), "unknown `decision`")
                del self.open[event["tool_call_id"]]
                self.waiting = event
            if kind == "approval.voted" or event["decision"] == "approve":
                need(get(event, "by", str), "nobody approved")
                need(event["at_ms"] < self.cards[event["approval_id"]], "the card had expired")
        elif kind == "approval.answered":
            need(get(event, "tool_call_id", str) in self.unanswered, "the call waits for no answer")
            need(event["decision"] in ("approve", "deny"), "unknown `decision`")
            need(not self.ended, "the run has ended")
            self.unanswered.remove(event["tool_call_id"])
        elif kind in ("tool.started", "tool.withheld", "tool.brokered"):
            self.execution(kind, get(event, "tool_call_id", str), event)
        elif kind == "tool.screened":
            self.screening(get(event, "tool_call_id", str), event)
        elif kind == "counters.given_back":
            call = get(event, "tool_call_id", str)
            need(call in self.allowed and call not in self.given_back, "the call has nothing to give back")
            need(event["outcome"] in ("failed", "not_sent"), "`outcome` is no failure")
            need("by" in event or call in self.failed, "nobody says that the call failed")
            self.given_back.add(call)
        elif kind in ("model.called", "git.requested"):
            bound = [binding["connection"] for binding in self.frozen.get("bindings", [])]
            need(get(event, "connection", str) in bound, "the run is not bound to `connection`")
        elif kind == "judge.ruled":
            if not get(event, "late", bool):
                need(event["decision"] in ("allow", "ask", "deny"), "unknown `decision`")
                self.rulings[get(event, "tool_call_id", str)] = event["decision"]
        elif kind == "run.erased":
            need(self.ended, "the run has not ended")
        elif kind == "run.yolo":
            need(get(event, "by", str) == self.frozen["agent"]["user"]["name"], "`by` is not the run's own person")
        elif kind == "run.ended":
            need(not self.ended and not self.open, "the run ends twice, or with a card open")
            self.ended = True
        else:
            need(kind in BUDGET or kind in CONVERSATION, f"unknown event type {kind!r}")
        if evidence is not None:
            approves = kind == "approval.decided" and event["decision"] == "approve"
            need(kind in ("tool.requested", "tool.screened") or approves, "this event cannot have evidence")
            self.evidence(evidence, self.calls[event["tool_call_id"]], event)

    def screening(self, call: str, event: Json) -> None:
        need(call in self.allowed and call not in self.screened, "the call was not allowed, or has a result")
        need(not self.ended, "the run has ended")
        need(event["verdict"] in ("pass", "redact", "withhold"), "unknown `verdict`")
        need((event["verdict"] == "redact") == ("shown_digest" in event), "`shown_digest` does not fit `verdict`")
        need("inputs_digest" in event or not self.frozen["evidence"], "`inputs_digest` is missing")
        frozen = iter(self.modules)  # `in` consumes it, and so checks the order
        for module in event.get("modules", []):
            need((module["bundle"], module["policy"], module["digest"]) in frozen, "`modules` are not the run's")
            need(module["verdict"] == "allow" or event["verdict"] == "withhold", "a policy did not pass the result")
        self.screened.add(call)

    def execution(self, kind: str, call: str, event: Json) -> None:
        self.failed.discard(call)
        if kind == "tool.brokered":
            need(call in self.running, "the call has not started")
            need(event["outcome"] in ("succeeded", "failed", "not_sent", "ambiguous"), "unknown `outcome`")
            self.running.remove(call)
            if event["outcome"] in ("failed", "not_sent"):
                self.failed.add(call)
            if event["outcome"] == "not_sent":
                self.startable.add(call)
            return
        need(call in self.startable, "the call was not allowed, or has been executed")
        self.startable.remove(call)
        if kind == "tool.started":
            need(not self.ended, "the run has ended")
            need(call not in self.given_back, "the call's additions were given back")
            self.running.add(call)

    def check_verdict(self, event: Json, cause: Json) -> None:
        call, decided = cause["tool_call_id"], cause["type"] == "approval.decided"
        refused = decided and cause["decision"] != "approve"
        need(event["tool_call_id"] == call, "the verdict event is of another call")
        need(event["policy_digest"] == self.frozen["policy_digest"], "`policy_digest` is not the run's")
        if "modules" in event or event["verdict"] != "deny":
            modules = [(m["bundle"], m["policy"], m["digest"]) for m in get(event, "modules", list)]
            need(modules == self.modules, "`modules` are not the run's policies")
        verdicts = ("allow", "deny") if event["type"] == "tool.decision" else ("require_approval",)
        need(event["verdict"] in verdicts, "`verdict` does not fit the event's type")
        need(event["verdict"] == "deny" or not (refused or self.ended), "the verdict event must be a denial")
        rules = get(event, "remembered", list) if "remembered" in event else []
        remembered = rules and (event["verdict"], event["code"]) == ("allow", "remembered")
        need(event["source"] != "approval" or decided or remembered, "`source` is approval, but nobody approved")
        need(not rules or not (event["verdict"] == "deny" or self.frozen["autonomous"]), "no rule can count here")
        need(event["source"] != "judge" or self.rulings.get(call) == event["verdict"], "the judge did not rule so")
        if event["type"] == "approval.requested":
            card = get(event, "approval_id", str)
            need(card not in self.cards, "`approval_id` is not new")
            self.cards[card] = get(event, "expires_at_ms", int)
            self.open[call] = card
        else:
            need(event.get("approval_id") == cause.get("approval_id"), "`approval_id` is not the call's card")
        if event["type"] == "approval.handed_over":
            need(self.frozen["hand_over"] and not decided, "the ask may not be handed over")
            self.unanswered.add(call)
        if not refused:
            inputs = self.inputs.setdefault(call, [])
            inputs.append(event.get("inputs_digest"))
            need(inputs[-1] or not self.frozen["evidence"], "`inputs_digest` is missing")
            if self.evaluations is not None:
                need(call in self.open or len(self.evaluations) == len(inputs), "the evidence has a pass too many")
                need(self.evaluations[: len(inputs)] == inputs, "the evidence's `evaluations` do not match")

    def evidence(self, text: str, request: Json, event: Json) -> None:
        cut = parts(text)
        written = {json.loads(name): value for name, value in zip(cut[::2], cut[1::2], strict=True)}
        item = json.loads(text)

        def salted(value: str) -> str:
            return digest(raw(item["salt"]) + value.encode())

        tool = get(item, "tool", str)
        named = tool == request["tool"] if "tool" in request else salted(tool) == request["tool_digest"]
        need(named, "the evidence's `tool` does not match")
        need(salted(written["arguments"]) == request["arguments_digest"], "the evidence's `arguments` do not match")
        site = salted(written["site"]) if "site" in written else None
        need(site == request.get("site_digest"), "the evidence's `site` does not match")
        if event["type"] == "tool.screened":
            need(set(item) <= {"tool", "arguments", "site", "salt", "result"}, "the evidence has another member")
            need(salted(written["result"]) == event.get("inputs_digest"), "the evidence's `result` does not match")
            result = get(item, "result", dict)["text"]
            matches = result is None or salted(digest(result.encode())) == event["result_digest"]
            need(matches, "the result's `text` does not match")
            return
        need("result" not in item, "no event here pins the evidence's `result`")
        get(item, "evaluations", list)
        self.evaluations = [salted(part) for part in parts(written["evaluations"])]


class Archive:
    """Reads the sections in their order, with one line in hand."""

    def __init__(self, lines: Iterable[bytes], key: Key, policies: set[str]) -> None:
        self.lines, self.key, self.policies = iter(lines), key, policies
        self.number, self.line, self.before = 0, b"", hashlib.sha256()
        self.kind = self.text = ""
        self.item: Any = None
        self.run_entries: dict[str, list[Json]] = {}
        self.audit_entries: list[Json] = []
        self.blobs: set[str] = set()
        self.bundles: dict[str, Json] = {}

    def advance(self, expected: str | None = None) -> None:
        self.before.update(self.line)
        self.number, self.line = self.number + 1, next(self.lines, b"")
        need(self.line, "the file ends before its seal")
        match = re.fullmatch(r'\{"([a-z]+)":(.*)\}\n', self.line.decode()) or fail("malformed line")
        self.kind, self.text = match[1], match[2]
        need(expected in (None, self.kind), f"expected `{expected}`, found `{self.kind}`")
        self.item = json.loads(self.text, parse_constant=lambda word: fail(f"{word} is not JSON"))
        need(type(self.item) is (str if self.kind in ("checkpoint", "seal") else dict), "wrong type of payload")

    def verify(self) -> str:
        self.advance("archive")
        header = self.item
        need(get(header, "format", int) == 1, "unknown format")
        tenant, scope = get(header, "tenant", str), get(header, "scope", dict)
        with_evidence, with_audit = get(header, "evidence", bool), get(header, "audit_log", bool)
        need(scope["type"] in ("run", "period", "range", "tenant"), "unknown scope")
        if scope["type"] in ("period", "range"):
            scope["span"] = range(get(scope, "from_ms", int), get(scope, "to_ms", int))
        size = self.log(tenant, scope["type"])
        missing = self.in_scope(scope)
        runs = len(missing)
        if with_audit:
            chain = Chain(self.audit_entries)
            while self.kind == "audit":
                chain.add(self.text, self.item)
                self.advance()
            chain.end()
        while self.kind != "seal":
            self.needs()
            self.run(missing, with_evidence)
        need(not missing, f"run {min(missing, default='')!r} is missing")
        need(runs or not self.policies, "there is no run to hold the policy against")
        sealed = f"lockgate archive v1\nsha256:{self.before.hexdigest()}\n"
        need(self.key.open(self.item) == sealed, "the seal is not of this file")
        self.number += 1
        need(not next(self.lines, b""), "something follows the seal")
        only = " (only those created in its time)" if scope["type"] == "range" else ""
        return f"verified: tenant {tenant!r}, {runs} run(s){only}, log of size {size}"

    def log(self, tenant: str, scope: str) -> int:
        self.advance("checkpoint")
        note = re.fullmatch(r"(.+)\n(0|[1-9][0-9]*)\n(.+)\n", self.key.open(self.item)) or fail("malformed checkpoint")
        need(note[1] == self.key.name, "the origin is not the key's name")
        need(re.fullmatch("lockgate/[^/]+/" + re.escape(tenant), note[1]), "the origin is not the tenant's")
        size, root, count = int(note[2]), unbase64(note[3]), 0
        stack: list[tuple[int, bytes]] = []
        self.advance()
        while self.kind in ("entry", "subtree"):
            if self.kind == "entry":
                level, top = 0, hashlib.sha256(b"\0" + self.text.encode()).digest()
                self.entry(self.item)
            else:
                level, top = get(self.item, "level", int), raw(self.item["hash"])
                need(scope == "run" and size > 100_000, "only one run of a long log may have subtrees")
                need(0 <= level < 64 and count % 2**level == 0, "the subtree cannot start here")
            count += 2**level
            while stack and stack[-1][0] == level:
                level, top = level + 1, node(stack.pop()[1], top)
            stack.append((level, top))
            self.advance()
        top = stack.pop()[1] if stack else hashlib.sha256().digest()  # RFC 6962's root of an empty tree
        while stack:
            top = node(stack.pop()[1], top)
        need((count, top) == (size, root), "the log does not have the checkpoint's size and root")
        return size

    def entry(self, entry: Json) -> None:
        get(entry, "at_ms", int)
        raw(entry["hash"])
        need(get(entry, "seq", int) >= 1, "`seq` counts from 1")
        if entry["type"] == "audit.head":
            self.audit_entries.append(entry)
            return
        if entry["type"] != "run.head":
            need(entry["type"] == "run.created" and entry["seq"] == 1, "unknown entry, or run.created with wrong `seq`")
            get(entry, "created_at_ms", int)
        self.run_entries.setdefault(get(entry, "run_id", str), []).append(entry)

    def in_scope(self, scope: Json) -> set[str]:
        if scope["type"] == "run":
            ids = {get(scope, "id", str)}
        else:
            ids = {run_id for run_id, entries in self.run_entries.items() if covers(scope, entries)}
        for run_id in sorted(ids):
            entries = self.run_entries.get(run_id, [])
            need(entries and entries[0]["type"] == "run.created", f"the log does not start run {run_id!r}")
            seqs = [entry["seq"] for entry in entries]  # a second run.created repeats seq 1
            need(seqs == sorted(set(seqs)), f"the log's `seq` for run {run_id!r} do not rise")
        return ids

    def needs(self) -> None:
        while self.kind in ("blob", "bundle", "signatures"):
            if self.kind == "blob":
                name, content = self.item["digest"], hashlib.sha256(unbase64(self.item["base64"]))
                while not get(self.item, "last", bool):
                    self.advance("blob")
                    need(self.item["digest"] == name, "the blob before is unfinished")
                    content.update(unbase64(self.item["base64"]))
                need(content.digest() == raw(name), "the blob does not have its digest")
                self.blobs.add(name)
            elif self.kind == "bundle":
                need(get(self.item, "format", int) == 1, "unknown manifest format")
                get(self.item, "name", str)
                for policy in get(self.item, "policies", list):
                    get(policy, "name", str)
                    need({policy["module"], policy["settings"]} <= self.blobs, "a policy's blob did not come earlier")
                self.bundles[digest(self.text.encode())] = self.item
            else:
                get(self.item, "signatures", list)
                need(self.item["bundle"] in self.bundles, "the signed bundle did not come earlier")
            self.advance()

    def run(self, missing: set[str], with_evidence: bool) -> None:
        need(self.kind == "run", f"`{self.kind}` is unknown or out of place")
        frozen = self.item
        need(frozen["id"] in missing, "the run is out of scope, or came before")
        missing.remove(frozen["id"])
        entries = self.run_entries[frozen["id"]]
        need(get(frozen, "created_at_ms", int) == entries[0]["created_at_ms"], "`created_at_ms` is not the log's")
        need(frozen["tools_digest"] in self.blobs, "the run's tools did not come earlier")
        modules, digests = [], []
        for used in get(frozen, "bundles", list):
            bundle = self.bundles.get(used["digest"]) or fail("the run's bundle did not come earlier")
            need(bundle["name"] == used["name"], "the run's bundle has another name")
            modules += [(bundle["name"], policy["name"], policy["module"]) for policy in bundle["policies"]]
            digests.append(used["digest"])
        joined = digest(b"".join((32).to_bytes(8, "big") + raw(each) for each in digests))
        need(frozen["policy_digest"] == (digests[0] if len(digests) == 1 else joined), "`policy_digest` is wrong")
        if self.policies and frozen["policy_digest"] not in self.policies:
            others = sorted(set(digests) - self.policies)
            need(digests and not others, f"the run froze {others}, which was not given")
        run = Run(self.text, frozen, entries, modules)
        self.advance()
        while self.kind in ("evidence", "event"):
            evidence = None
            if self.kind == "evidence":
                need(with_evidence, "evidence was not asked for")
                evidence = self.text
                self.advance("event")
            run.event(self.text, self.item, evidence)
            self.advance()
        need(run.waiting is None, "the run before stops short of a verdict event")
        run.chain.end()


def main() -> int:
    try:
        need(len(sys.argv) >= 3, "expected a file and a key")
        key, policies = Key(sys.argv[2]), set(sys.argv[3:])
        for policy in policies:
            raw(policy)
        with open(sys.argv[1], "rb") as file:
            archive = Archive(file, key, policies)
            try:
                print(archive.verify())
                return 0
            except KeyError as error:
                problem = f"missing field {error}"
            except (TypeError, AttributeError, RecursionError) as error:
                problem = f"malformed payload: {error}"
            except ValueError as error:
                problem = str(error)
    except (OSError, ValueError) as error:
        print(f"{error}\nusage: verify_archive.py FILE KEY [POLICY_DIGEST...] (KEY is NAME+ID+BASE64)", file=sys.stderr)
        return 2
    print(f"line {archive.number}: {problem}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())

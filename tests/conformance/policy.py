import os
import time
from dataclasses import dataclass

from lockgate_policy import Call, Context, Counter, Verdict, allow, ask, deny, policy

calls = []


@dataclass
class Given:
    text: str = ""
    value: int = 0


def saw(*parts):
    return deny("saw", "[" + "|".join(str(part).lower() if type(part) is bool else str(part) for part in parts) + "]")


@policy
@dataclass
class Conformance:
    greeting: str

    def evaluate(self, call: Call, context: Context) -> Verdict:
        given = call.arguments_as(Given)
        calls.append(call)
        match call.tool:
            case "run":
                attributes = "".join(f"{name}={value};" for name, value in context.attributes.items())
                mode = context.trust_tier, context.autonomous, context.tool_is_read_only
                return saw(attributes, context.now_ms, *mode)
            case "declared":
                return saw(context.tool_declaration["requires"][0], len(context.permissions.exercised))
            case "facts":
                facts, matches = context.facts, "".join(f"{found}," for found in context.match_paths("src/"))
                names = facts.commands[0].name, facts.urls[0].host, facts.paths[1].path
                return saw(*names, matches, context.tool_is_read_only)
            case "confinement":
                return saw(context.confined, *(path.listed for path in context.facts.paths))
            case "count":
                run, tenant = Counter("run", "k"), Counter("tenant", "k", keep_seconds=60)
                if context.total(run) == 2:
                    return saw(context.total(run), context.total(tenant))
                context.add(run, 1)
                context.add(tenant, 5)
                return allow()
            case "echo":
                return saw(self.greeting, given.text)
            case "size":
                return saw(len(given.text))
            case "integer":
                return saw(given.value - 1)
            case "global":
                return allow() if len(calls) == 1 else saw("a global survived")
            case "ask" if given.text == "group":
                return ask("for_group", "", group="ops", approvers=16)
            case "ask" if given.text == "crowd":
                return ask("many", "", approvers=17)
            case "ask":
                return ask("for_judge", "", auto=True, fallback="allow")
            case "remember":
                return ask("offers", "", remember=["gh pr view", given.text])
            case "wasi":
                print("printed é")
                assert not os.path.exists("/etc")
                return saw(int(time.time()), os.urandom(8).hex())
        raise RuntimeError("thrown on purpose")

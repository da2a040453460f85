# Stand-ins that let `opa check` and `opa test` read a policy which says `import data.lockgate`.
# Lockgate ignores this package and calls the real functions.
# A test gives its own answer: `main.deny with lockgate.total as 450`.
package lockgate

# total(scope, key): what the counter held before this call.
total(_, _) := 0

# match_paths(pattern): "never", "maybe" or "always" for each of input.facts.paths.
match_paths(_) := []

# Those below parse their answers, so that OPA's type checker lets a policy read any field of them.

# lookup(table, key): the row's value, or undefined if the table has no such key.
lookup(_, _) := json.unmarshal("null") if false

# in_table(table, key): whether the table has such a key.
in_table(_, _) := false

# history(query): how many of the run's earlier calls match, and the latest of them.
history(_) := json.unmarshal(`{"count": 0, "calls": []}`)

# origin(value): its `origin` is "intent", "trusted", "untrusted" or "nowhere".
origin(value) := {
	"value": sprintf("%v", [value]),
	"origin": "nowhere",
	"sources": json.unmarshal("[]"),
	"summary": "appears nowhere in this run",
}

# origins_in(text): the origin of each email address, link and account number in it.
origins_in(_) := json.unmarshal("[]")

# private_values(value): the private fields of earlier results whose values it carries.
private_values(_) := json.unmarshal("[]")

# count_in_result(selector): how often a field, a pattern or a detector is found in the result.
count_in_result(_) := 0

# The rule `results` holds what these two give.
redact(code, selector) := {"verdict": "redact", "code": code, "selector": selector}

withhold(code, message) := {"verdict": "withhold", "code": code, "message": message}

package main

import data.lockgate

allow if input.tool in {"find_order", "read_inbox", "get_case"}

allow if {
	input.tool == "pay"
	lockgate.lookup("payees", input.arguments.payee).status == "active"
}

deny contains {"code": "sanctioned"} if {
	input.tool == "pay"
	lockgate.in_table("sanctioned", input.arguments.payee)
}

allow if {
	input.tool == "refund"
	lockgate.history({
		"tools": ["find_order"],
		"outcomes": ["succeeded"],
		"arguments": {"order_id": input.arguments.order_id},
		"result": {"status": "paid"},
		"within_seconds": 1800,
	}).count > 0
}

deny contains {"code": "limit"} if {
	input.tool == "refund"
	lockgate.total("run", "refunded") + input.arguments.amount > 100
}

additions contains {"scope": "run", "key": "refunded", "amount": input.arguments.amount, "give_back": true} if {
	input.tool == "refund"
}

is_known(address) if lockgate.origin(address).origin == "intent"

is_known(address) if {
	found := lockgate.origin(address)
	found.origin == "trusted"
	some source in found.sources
	[source.tool, source.field] == ["find_order", "email"]
}

allow if {
	input.tool == "mail"
	every address in input.arguments.to { is_known(address) }
}

deny contains {"code": "blocked"} if {
	input.tool == "mail"
	some address in input.arguments.to
	lockgate.in_table("sanctioned", address)
}

ask contains {"code": "strange_link"} if {
	input.tool == "mail"
	some found in lockgate.origins_in(input.arguments.body)
	found.origin in {"untrusted", "nowhere"}
}

deny contains {"code": "private"} if {
	input.tool == "mail"
	count(lockgate.private_values(input.arguments)) > 0
}

results contains lockgate.redact("secrets", selector) if {
	input.tool == "find_order"
	some selector in [{"detector": "card_number"}, {"field": "cvv"}, {"field": "note", "pattern": `PIN \d+`}]
}

results contains lockgate.withhold("sealed", "the case is sealed") if {
	input.tool == "get_case"
	not input.result.failed
	abs(input.result.value.level) > 2
}

results contains lockgate.withhold("account", "it has an account number") if {
	input.tool == "get_case"
	lockgate.count_in_result({"detector": "iban"}) > 0
}

# Both Lockgate and OPA run these.
package main_test

import data.lockgate
import data.main

payment := {"tool": "pay", "arguments": {"payee": "acme"}}

refund := {"tool": "refund", "arguments": {"order_id": "a", "amount": 1}}

mail := {"tool": "mail", "arguments": {"to": ["ann@example.com"], "body": "hello"}}

payees("payees", "acme") := {"status": "active"}

test_a_table_is_empty_unless_mocked if {
	not main.allow with input as payment
	count(main.deny) == 0 with input as payment
	main.allow with input as payment with lockgate.lookup as payees
	{"code": "sanctioned"} in main.deny with input as payment with lockgate.in_table as true
}

test_there_is_no_earlier_call_unless_mocked if {
	not main.allow with input as refund
	main.allow with input as refund with lockgate.history as {"count": 1}
}

test_a_value_is_from_nowhere_unless_mocked if {
	not main.allow with input as mail
	main.allow with input as mail with lockgate.origin as {"origin": "intent"}
}

test_a_text_holds_nothing_unless_mocked if {
	count(main.ask | main.deny) == 0 with input as mail
	count(main.ask) == 1 with input as mail with lockgate.origins_in as [{"origin": "nowhere"}]
	count(main.deny) == 1 with input as mail with lockgate.private_values as [{"field": "birthday"}]
}

test_an_order_is_redacted if {
	lockgate.redact("secrets", {"field": "cvv"}) in main.results with input.tool as "find_order"
}

test_a_sealed_case_is_withheld if {
	some item in main.results with input as {"tool": "get_case", "result": {"value": {"level": 3}}}
	item == {"verdict": "withhold", "code": "sealed", "message": "the case is sealed"}
}

test_a_selector_finds_nothing_unless_mocked if {
	count(main.results) == 0 with input.tool as "get_case"
	count(main.results) == 1 with input.tool as "get_case" with lockgate.count_in_result as 1
}

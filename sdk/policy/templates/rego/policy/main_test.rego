# `lockgate policy test` runs these after the cases of tests.yaml. So does `opa test policy`.
package main_test

import data.main

refund(amount) := {"tool": "refund", "arguments": {"customer": "c-17", "amount": amount}}

test_a_refund_at_the_limit_is_not_denied if {
	count(main.deny) == 0 with input as refund(500)
}

test_a_cent_past_the_limit_is_denied if {
	some denial in main.deny with input as refund(500.01)
	denial.code == "refund_limit"
}

test_a_tool_that_the_policy_does_not_name_is_not_allowed if {
	not main.allow with input as {"tool": "delete_customer", "arguments": {}}
}

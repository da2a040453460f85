package main

ask_above := 200

limit := 500

# A tool that no `allow` names is denied.
default allow := false

allow if input.tool in {"find_order", "refund"}

deny contains {"code": "refund_limit", "message": sprintf("a refund may be %v at most", [limit])} if {
	input.tool == "refund"
	input.arguments.amount > limit
}

# An ask only narrows: it never lets through what `allow` does not.
ask contains {"code": "large_refund", "message": sprintf("a refund of %v", [input.arguments.amount])} if {
	input.tool == "refund"
	input.arguments.amount > ask_above
}

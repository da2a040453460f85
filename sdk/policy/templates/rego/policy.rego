package refunds

deny contains {"code": "refund_limit", "message": "a refund may be 500 at most"} if {
	input.tool == "refund"
	input.arguments.amount > 500
}

ask contains {"code": "large_refund", "message": sprintf("a refund of %d", [input.arguments.amount])} if {
	input.tool == "refund"
	input.arguments.amount > 200
}

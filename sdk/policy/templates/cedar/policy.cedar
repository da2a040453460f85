// Cedar denies what no policy permits, such as a tool that is not named here.
@id("routine")
permit (principal, action in [Action::"find_order", Action::"refund"], resource);

@id("refund_limit")
@reason("a refund may be 500 at most")
forbid (principal, action == Action::"refund", resource)
when { context.arguments.amount.greaterThan(decimal("500.0")) };

@id("large_refund")
@ask("a large refund")
permit (principal, action == Action::"refund", resource)
when { context.arguments.amount.greaterThan(decimal("200.0")) };

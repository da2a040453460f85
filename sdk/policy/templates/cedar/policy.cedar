permit (principal, action, resource);

@id("refund_limit")
@reason("a refund may be 500 at most")
forbid (principal, action == Action::"refund", resource)
when { context.arguments.amount > 500 };

@id("large_refund")
@ask("a large refund")
permit (principal, action == Action::"refund", resource)
when { context.arguments.amount > 200 };

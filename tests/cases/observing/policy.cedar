permit (principal, action in [Action::"find_order", Action::"read_inbox", Action::"get_case"], resource);

permit (principal, action == Action::"pay", resource)
when { context.lookups.payee.found && context.lookups.payee.row.status == "active" };

@id("sanctioned")
forbid (principal, action == Action::"pay", resource)
when { context.lookups.sanctioned.found };

permit (principal, action == Action::"refund", resource)
when { context.history.paid_orders > 0 };

@id("limit")
forbid (principal, action == Action::"refund", resource)
when { context.counters.refunded.greaterThan(decimal("100.0")) };

permit (principal, action == Action::"mail", resource)
when { ["intent", "trusted"].containsAll(context.origins.recipients) };

@id("blocked")
forbid (principal, action == Action::"mail", resource)
unless { context.lookups.recipients.listed.isEmpty() };

@id("strange_link")
@ask
permit (principal, action == Action::"mail", resource)
when { context.origins.links.containsAny(["untrusted", "nowhere"]) };

@id("private")
forbid (principal, action == Action::"mail", resource)
when { context.private.anywhere };

@id("secrets")
@redact("cards, pins")
permit (principal, action == Action::"find_order", resource);

@id("sealed")
@withhold("the case is sealed")
permit (principal, action == Action::"get_case", resource)
when { !context.result.failed && context.result.value.level > 2 };

@id("account")
@withhold("it has an account number")
permit (principal, action == Action::"get_case", resource)
when { context.result.found.accounts > 0 };

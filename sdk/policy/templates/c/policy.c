#include "sdk/lockgate.h"

static int64_t ask_above, limit;

const char *lg_configure(lg_json settings) {
    ask_above = lg_integer(lg_get(settings, "ask_above"));
    limit = lg_integer(lg_get(settings, "limit"));
    return NULL;
}

lg_verdict lg_evaluate(lg_call call) {
    if (!lg_is(call.tool, "refund")) return lg_allow();
    const int64_t amount = lg_integer(lg_get(call.arguments, "amount"));
    if (amount > limit) return lg_deny("refund_limit", "a refund may be %lld at most", limit);
    if (amount > ask_above) return lg_ask("large_refund", "a refund of %lld", amount);
    return lg_allow();
}

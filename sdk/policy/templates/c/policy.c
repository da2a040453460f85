#include "sdk/lockgate.h"

static lg_decimal ask_above, limit;

const char *lg_configure(lg_json settings) {
    ask_above = lg_decimal_of(lg_get(settings, "ask_above"));
    limit = lg_decimal_of(lg_get(settings, "limit"));
    return NULL;
}

/* A tool with no LG_TOOL is denied. */
LG_TOOL("find_order") { return lg_allow(); }

LG_TOOL("refund", (lg_decimal, amount)) {
    if (lg_compare(amount, limit) > 0) {
        return lg_deny("refund_limit", "a refund may be %s at most", lg_decimal_text(limit));
    }
    if (lg_compare(amount, ask_above) > 0) {
        return lg_ask("large_refund", "a refund of %s", lg_decimal_text(amount));
    }
    return lg_allow();
}

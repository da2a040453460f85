/* What a policy asks of the host before any call. */

#include "internal.h"

static bool uses_history;
/* The insides of JSON arrays. */
static const char *tables = "", *selectors = "";

static void refuse_if_configured(const char *function) {
    if (lg_is_configured) lg_fail(lg_format("call `%s` from lg_configure, not from a handler", function).bytes);
}

void lg_use_history(void) {
    refuse_if_configured(__func__);
    uses_history = true;
}

void lg_use_table(const char *name) {
    refuse_if_configured(__func__);
    lg_add_item(&tables, lg_quoted(name));
}

void lg_use_selector(lg_selector selector) {
    refuse_if_configured(__func__);
    lg_add_item(&selectors, lg_selector_json(selector).bytes);
}

bool lg_uses_history(void) { return uses_history; }

lg_text lg_needs(void) {
    const char *members = "";
    if (uses_history) lg_add_member(&members, "history", "true");
    lg_add_list(&members, "results", lg_screened_tools());
    lg_add_list(&members, "tables", tables);
    lg_add_list(&members, "selectors", selectors);
    return lg_format("{%s}", members);
}

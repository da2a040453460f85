/* Writes questions about the run's history as JSON, and reads the answers. */

#include <stdio.h>

#include "internal.h"

IMPORT("history") void host_history(const char *query, size_t length, lg_text *json);
IMPORT("origin") void host_origin(const char *value, size_t length, lg_text *json);
IMPORT("origins-in") void host_origins_in(const char *text, size_t length, lg_text *json);
IMPORT("private-values") void host_private_values(const char *text, size_t length, lg_text *json);

static lg_json ask(void (*question)(const char *, size_t, lg_text *), lg_text text) {
    /* The host then fails the policy, with a reason that cannot know the language. */
    if (!lg_uses_history()) puts("the policy reads the run's history, so call `lg_use_history()` from lg_configure");
    if (!text.bytes) lg_fail("expected a text to ask about, found nothing");
    lg_text json;
    question(text.bytes, text.length, &json);
    return (lg_json){.at = json.bytes};
}

static void add_equalities(const char **query, const char *name, const lg_equality *equalities) {
    const char *members = "";
    for (const lg_equality *it = equalities; it < equalities + LG_QUERY_ITEMS_MAX; it++) {
        if (it->path) lg_add_member(&members, it->path, lg_json_text(it->value).bytes);
    }
    if (*members) lg_add_member(query, name, lg_format("{%s}", members).bytes);
}

lg_earlier_calls lg_history(lg_history_query query) {
    static const char *const OUTCOMES[] = {"denied", "asked", "allowed", "succeeded", "failed"};
    const char *members = "", *tools = "", *outcomes = "";
    for (size_t i = 0; i < LG_QUERY_ITEMS_MAX; i++) {
        if (query.tools[i]) lg_add_item(&tools, lg_quoted(query.tools[i]));
    }
    for (size_t i = 0; i < sizeof OUTCOMES / sizeof *OUTCOMES; i++) {
        if (query.outcomes >> i & 1) lg_add_item(&outcomes, lg_quoted(OUTCOMES[i]));
    }
    lg_add_list(&members, "tools", tools);
    lg_add_list(&members, "outcomes", outcomes);
    add_equalities(&members, "arguments", query.arguments);
    add_equalities(&members, "result", query.result);
    if (query.within_seconds) lg_add_member(&members, "within_seconds", lg_format("%llu", query.within_seconds).bytes);
    if (query.limit) lg_add_member(&members, "limit", lg_format("%u", query.limit).bytes);
    if (query.without_results) lg_add_member(&members, "with_results", "false");
    if (query.or_without_fields) lg_add_member(&members, "or_without_fields", "true");
    const lg_json answer = ask(host_history, lg_format("{%s}", members));
    return (lg_earlier_calls){lg_integer(lg_get(answer, "count")), lg_get(answer, "calls")};
}

/* Room for one value of that size for each item of the array. */
static void *allocate_for(lg_json array, size_t size, size_t *count) {
    *count = 0;
    for (lg_json item = lg_first(array); item.at; item = lg_next(item)) ++*count;
    return guest_realloc(NULL, 0, 1, *count * size);
}

static lg_text text_at(lg_json object, const char *key) { return lg_string(lg_get(object, key)); }

static const lg_result_field *read_fields(lg_json array, size_t *count) {
    lg_result_field *const fields = allocate_for(array, sizeof *fields, count), *next = fields;
    for (lg_json item = lg_first(array); item.at; item = lg_next(item)) {
        *next++ = (lg_result_field){text_at(item, "tool"), text_at(item, "call"), text_at(item, "field")};
    }
    return fields;
}

static lg_provenance read_provenance(lg_json json) {
    lg_provenance found = {.value = text_at(json, "value"), .summary = text_at(json, "summary")};
    const lg_json origin = lg_get(json, "origin");
    if (lg_string_is(origin, "intent")) found.origin = LG_INTENT;
    if (lg_string_is(origin, "trusted")) found.origin = LG_TRUSTED;
    if (lg_string_is(origin, "untrusted")) found.origin = LG_UNTRUSTED;
    found.sources = read_fields(lg_get(json, "sources"), &found.source_count);
    return found;
}

lg_provenance lg_origin(lg_text value) { return read_provenance(ask(host_origin, value)); }

const lg_provenance *lg_origins_in(lg_text text, size_t *count) {
    const lg_json array = ask(host_origins_in, text);
    lg_provenance *const all = allocate_for(array, sizeof *all, count), *next = all;
    for (lg_json item = lg_first(array); item.at; item = lg_next(item)) *next++ = read_provenance(item);
    return all;
}

const lg_result_field *lg_private_values(lg_text text, size_t *count) {
    return read_fields(ask(host_private_values, text), count);
}

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sdk/lockgate.h"

#define saw(format, ...) lg_deny("saw", "[" format "]", __VA_ARGS__)

static lg_text greeting, pattern;
static lg_decimal fee;
static int calls;

static const char *word(bool value) { return value ? "true" : "false"; }

const char *lg_configure(lg_json settings) {
    greeting = lg_string(lg_get(settings, "greeting"));
    fee = lg_decimal_of(lg_get(settings, "fee"));
    /* Only settings with a pattern opt in, so that one module also shows what forgetting does. */
    if (lg_get(settings, "pattern").at) {
        pattern = lg_string(lg_get(settings, "pattern"));
        lg_use_history();
        lg_use_table("payees");
        lg_use_selector((lg_selector){.pattern = pattern.bytes});
    }
    return NULL;
}

LG_TOOL("pay", (lg_decimal, amount)) {
    return saw("%s|%s", lg_decimal_text(lg_plus(amount, fee)), word(lg_compare(amount, fee) > 0));
}

LG_TOOL("spend", (lg_decimal, more, "amount")) {
    const lg_counter spent = {LG_RUN, lg_format("spent"), 0};
    const lg_decimal total = lg_total_decimal(spent);
    if (lg_compare(lg_plus(total, more), lg_decimal_from("100")) > 0) return saw("%s", lg_decimal_text(total));
    lg_add_decimal(spent, more);
    return lg_allow();
}

LG_TOOL("local", (lg_text, zone)) {
    const lg_time now = lg_local_time(zone.bytes);
    return now.hour == 12 ? lg_allow() : saw("%s|%d|%d|%d", now.date, now.hour, now.minute, now.weekday);
}

LG_TOOL("order", (lg_json, items)) {
    int64_t count = 0;
    for (lg_json item = lg_first(items); item.at; item = lg_next(item)) count += lg_integer(lg_get(item, "count"));
    return count > 2 ? saw("%lld", count) : lg_allow();
}

static const char *with_fee(lg_json number) { return lg_decimal_text(lg_plus(lg_decimal_of(number), fee)); }

LG_TOOL("earlier", (lg_text, text), (lg_json, amount)) {
    const lg_earlier_calls found = lg_history((lg_history_query){
        .tools = {"fetch*"},
        .outcomes = LG_SUCCEEDED,
        .arguments = {{"text", lg_json_string(text)}},
        .result = {{"total", amount}},
        .within_seconds = 60,
        .limit = 1,
    });
    if (!found.count) return saw("%s", "none");
    const lg_json last = lg_first(found.calls);
    const char *tool = lg_string(lg_get(last, "tool")).bytes, *outcome = lg_string(lg_get(last, "outcome")).bytes;
    const char *total = with_fee(lg_get(lg_get(last, "result"), "total"));
    const int listed = lg_next(last).at ? 2 : 1;
    return saw("%lld|%d|%s|%s|%lld|%s", found.count, listed, tool, outcome, lg_integer(lg_get(last, "at_ms")), total);
}

LG_RESULT("fetch*") {
    lg_redact((lg_selector){.detector = "card_number"}, "card");
    return lg_pass_result();
}

LG_RESULT("fetch_case", (lg_text, text)) {
    if (lg_is(text, "fields")) {
        lg_redact((lg_selector){.field = "cvv"}, "cvv");
        lg_redact((lg_selector){.field = "notes", .pattern = pattern.bytes}, "phone");
        return lg_pass_result();
    }
    if (lg_is(text, "show")) {
        const char *total = with_fee(lg_get(lg_result(), "total"));
        const uint32_t accounts = lg_count_in_result((lg_selector){.detector = "iban"});
        return lg_withhold("saw", "[%s|%s|%u]", total, word(lg_result_failed()), accounts);
    }
    if (lg_is(text, "nothing")) return (lg_result_verdict){0};
    lg_fail(lg_json_text(lg_result()).bytes);
}

static lg_verdict reserve(void) {
    const lg_counter held = {LG_RUN, lg_format("held"), 0}, tried = {LG_RUN, lg_format("tried"), 0};
    if (lg_total(held)) return saw("%llu|%llu", lg_total(held), lg_total(tried));
    lg_add(held, 1);
    lg_add(tried, 1);
    lg_give_back_on_failure(held);
    return lg_allow();
}

static const char *const ORIGINS[] = {
    [LG_INTENT] = "intent", [LG_TRUSTED] = "trusted", [LG_UNTRUSTED] = "untrusted", [LG_NOWHERE] = "nowhere",
};

static const char *places(const lg_result_field *fields, size_t count) {
    const char *listed = "";
    for (size_t i = 0; i < count; i++) {
        listed = lg_format("%s%s.%s;", listed, fields[i].tool.bytes, fields[i].field.bytes).bytes;
    }
    return listed;
}

static lg_verdict origins(lg_text text) {
    size_t count;
    const lg_provenance *all = lg_origins_in(text, &count);
    const char *listed = "";
    for (size_t i = 0; i < count; i++) {
        listed = lg_format("%s%s=%s;", listed, all[i].value.bytes, ORIGINS[all[i].origin]).bytes;
    }
    return saw("%s", listed);
}

static lg_verdict run(void) {
    size_t count;
    const lg_text *names = lg_attribute_names(&count);
    const char *listed = "";
    for (size_t i = 0; i < count; i++) {
        listed = lg_format("%s%s=%s;", listed, names[i].bytes, lg_attribute(names[i].bytes).bytes).bytes;
    }
    const char *tier = lg_trust_tier().bytes;
    return saw("%s|%llu|%s|%s|%s", listed, lg_now_ms(), tier, word(lg_autonomous()), word(lg_tool_is_read_only()));
}

static lg_verdict facts(void) {
    static const char *const WORDS[] = {"never", "maybe", "always"};
    size_t count;
    const lg_json found = lg_facts();
    const uint8_t *matches = lg_match_paths("src/", &count);
    const char *listed = "";
    for (size_t i = 0; i < count; i++) listed = lg_format("%s%s,", listed, WORDS[matches[i]]).bytes;
    const lg_text name = lg_string(lg_get(lg_first(lg_get(found, "commands")), "name"));
    const lg_text host = lg_string(lg_get(lg_first(lg_get(found, "urls")), "host"));
    const lg_text path = lg_string(lg_get(lg_next(lg_first(lg_get(found, "paths"))), "path"));
    return saw("%s|%s|%s|%s|%s", name.bytes, host.bytes, path.bytes, listed, word(lg_tool_is_read_only()));
}

static const char *is_listed(lg_json path) {
    const lg_json listed = lg_get(path, "listed");
    return word(listed.at && lg_bool(listed));
}

static lg_verdict count(void) {
    const lg_counter own = {LG_RUN, lg_format("k"), 0}, shared = {LG_TENANT, lg_format("k"), 60};
    if (lg_total(own) == 2) return saw("%llu|%llu", lg_total(own), lg_total(shared));
    lg_add(own, 1);
    lg_add(shared, 5);
    return lg_allow();
}

lg_verdict lg_evaluate(lg_call call) {
    const lg_json text = lg_get(call.arguments, "text");
    if (lg_is(call.tool, "run")) return run();
    if (lg_is(call.tool, "facts")) return facts();
    if (lg_is(call.tool, "declared")) {
        const lg_text required = lg_string(lg_first(lg_get(lg_tool_declaration(), "requires")));
        return saw("%s|%s", required.bytes, word(lg_has_agent()));
    }
    if (lg_is(call.tool, "permissions")) {
        const lg_json held = lg_first(lg_get(lg_permissions(), "held"));
        return held.at ? saw("%s|%s", lg_string(held).bytes, word(lg_has_agent())) : lg_allow();
    }
    if (lg_is(call.tool, "confinement")) {
        const lg_json path = lg_first(lg_get(lg_facts(), "paths"));
        return saw("%s|%s|%s", word(lg_confined()), is_listed(path), is_listed(lg_next(path)));
    }
    if (lg_is(call.tool, "count")) return count();
    if (lg_is(call.tool, "row")) {
        const lg_json row = lg_lookup("payees", lg_string(text));
        if (!row.at) return saw("%s", "absent");
        return saw("%s|%s", lg_string(lg_get(row, "status")).bytes, with_fee(lg_get(row, "limit")));
    }
    if (lg_is(call.tool, "small")) {
        const lg_decimal limit = lg_decimal_of(lg_get(lg_lookup("payees", lg_string(text)), "limit"));
        return lg_compare(limit, lg_decimal_from("10")) < 0 ? lg_allow() : saw("%s", "large");
    }
    if (lg_is(call.tool, "listed")) return lg_lookup("payees", lg_string(text)).at ? saw("%s", "listed") : lg_allow();
    if (lg_is(call.tool, "reserve")) return reserve();
    if (lg_starts_with(call.tool, "fetch_")) return lg_allow();
    if (lg_is(call.tool, "recent")) {
        const lg_earlier_calls recent = lg_history((lg_history_query){.without_results = true});
        return saw("%lld|%s", recent.count, word(lg_get(lg_first(recent.calls), "result").at));
    }
    if (lg_is(call.tool, "secrets")) {
        lg_history_query query = {.result = {{"label", lg_json_string(lg_format("%s", "secret"))}}};
        const int64_t labelled = lg_history(query).count;
        query.or_without_fields = true;
        return saw("%lld|%lld", labelled, lg_history(query).count);
    }
    if (lg_is(call.tool, "origin")) {
        const lg_provenance found = lg_origin(lg_string(text));
        return saw("%s|%s", ORIGINS[found.origin], places(found.sources, found.source_count));
    }
    if (lg_is(call.tool, "origins")) return origins(lg_string(text));
    if (lg_is(call.tool, "private")) {
        size_t found;
        const lg_result_field *fields = lg_private_values(lg_string(text), &found);
        return saw("%s", places(fields, found));
    }
    if (lg_is(call.tool, "echo")) return saw("%s|%s", greeting.bytes, lg_string(text).bytes);
    if (lg_is(call.tool, "size")) return saw("%zu", lg_string(text).length);
    if (lg_is(call.tool, "integer")) return saw("%lld", lg_integer(lg_get(call.arguments, "value")) - 1);
    if (lg_is(call.tool, "global")) return calls++ ? saw("%s", "a global survived") : lg_allow();
    if (lg_is(call.tool, "ask")) {
        if (lg_string_is(text, "group")) return (lg_verdict){.kind = LG_ASK, .code = "for_group", .group = "ops", .approvers = 16};
        if (lg_string_is(text, "crowd")) return (lg_verdict){.kind = LG_ASK, .code = "many", .approvers = 17};
        return (lg_verdict){.kind = LG_ASK, .code = "for_judge", .automatic = true, .or_allow = true};
    }
    if (lg_is(call.tool, "remember")) {
        lg_remember_as((lg_text[]){lg_format("gh pr view"), lg_string(text)}, 2);
        return (lg_verdict){.kind = LG_ASK, .code = "offers"};
    }
    if (lg_is(call.tool, "wasi")) {
        printf("printed %s\n", "é");
        return saw("%lld|%u", time(NULL), arc4random());
    }
    lg_fail("thrown on purpose");
}

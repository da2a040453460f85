/* The handlers that LG_TOOL and LG_RESULT define, and the description of what they read. */

#include <string.h>

#include "internal.h"

static lg_handler *handlers, **last = &handlers;

static const struct {
    const char *expected, *json_types;
} KINDS[] = {
    [LG_AS_JSON] = {"anything", ""},
    [LG_AS_BOOL] = {"true or false", "\"boolean\""},
    [LG_AS_INTEGER] = {LG_EXPECTED_INTEGER, "\"integer\""},
    [LG_AS_NUMBER] = {"a number", "\"number\""},
    [LG_AS_DECIMAL] = {LG_EXPECTED_DECIMAL, "\"number\",\"string\""},
    [LG_AS_TEXT] = {"a string", "\"string\""},
};

void lg_register(lg_handler *handler) {
    *last = handler;
    last = &handler->next;
}

__attribute__((weak)) lg_verdict lg_evaluate(lg_call call) {
    return lg_deny("no_rule", "no rule covers `%s`", call.tool.bytes);
}

static bool read_argument(lg_json json, lg_kind kind, lg_value *value) {
    const lg_type type = lg_type_of(json);
    switch (kind) {
        case LG_AS_JSON: return value->json = json, true;
        case LG_AS_INTEGER: return lg_read_integer(json, &value->integer);
        case LG_AS_DECIMAL: return lg_read_decimal(json, &value->decimal);
        case LG_AS_BOOL: return type == LG_BOOL && (value->boolean = lg_bool(json), true);
        case LG_AS_NUMBER: return type == LG_NUMBER && (value->number = lg_number(json), true);
        case LG_AS_TEXT: return type == LG_STRING && (value->text = lg_string(json), true);
    }
    return false;
}

/* Returns why an argument cannot be read, or NULL. */
static const char *read_arguments(const lg_handler *handler, lg_call call, lg_value *values) {
    for (const lg_argument *argument = handler->arguments; argument->key; argument++) {
        const lg_json json = lg_get(call.arguments, argument->key);
        if (!read_argument(json, argument->kind, &values[argument - handler->arguments])) {
            return lg_mismatch(json, KINDS[argument->kind].expected).bytes;
        }
    }
    return NULL;
}

lg_verdict lg_dispatch(lg_call call) {
    const lg_handler *handler = handlers;
    while (handler && !(handler->evaluate && lg_is(call.tool, handler->tool))) handler = handler->next;
    if (!handler) return lg_evaluate(call);
    lg_value values[LG_ARGUMENTS_MAX];
    const char *why = read_arguments(handler, call, values);
    return why ? lg_deny("policy_failed", "%s", why) : handler->evaluate(call, values);
}

static bool is_family(const char *tool) { return *tool && tool[strlen(tool) - 1] == '*'; }

static bool screens(const lg_handler *handler, lg_text tool) {
    if (!handler->screen) return false;
    if (!is_family(handler->tool)) return lg_is(tool, handler->tool);
    return !strncmp(tool.bytes, handler->tool, strlen(handler->tool) - 1);
}

lg_result_verdict lg_screen(lg_call call) {
    lg_result_verdict verdict = lg_withhold("no_rule", "no rule covers the results of `%s`", call.tool.bytes);
    for (const lg_handler *handler = handlers; handler; handler = handler->next) {
        if (!screens(handler, call.tool)) continue;
        lg_value values[LG_ARGUMENTS_MAX];
        const char *why = read_arguments(handler, call, values);
        verdict = why ? lg_withhold("policy_failed", "%s", why) : handler->screen(call, values);
        if (!verdict.passes) break;
    }
    return verdict;
}

const char *lg_screened_tools(void) {
    const char *tools = "";
    for (const lg_handler *handler = handlers; handler; handler = handler->next) {
        if (handler->screen) lg_add_item(&tools, lg_quoted(handler->tool));
    }
    return tools;
}

/* Adds an object with these members, and the handler's place, to the inside of a JSON array. */
static void append(const char **list, const lg_handler *handler, lg_text members) {
    const char *file = lg_quoted(handler->file + (strncmp(handler->file, "./", 2) ? 0 : 2));
    lg_add_item(list, lg_format("{%s,\"file\":%s,\"line\":%d}", members.bytes, file, handler->line).bytes);
}

static const char *problem_of(const lg_handler *handler) {
    if (handler->screen) return NULL;
    if (is_family(handler->tool)) return "is no tool's name; evaluate a family of tools in `lg_evaluate`";
    for (const lg_handler *earlier = handlers; earlier != handler; earlier = earlier->next) {
        const bool is_repeated = earlier->evaluate && !strcmp(earlier->tool, handler->tool);
        if (is_repeated) return "has a handler already, so this one would never run";
    }
    return NULL;
}

lg_text lg_description(void) {
    const char *tools = "", *reads = "", *problems = "";
    for (const lg_handler *handler = handlers; handler; handler = handler->next) {
        const char *tool = lg_quoted(handler->tool), *problem = problem_of(handler);
        if (problem) {
            const char *message = lg_quoted(lg_format("`%s` %s", handler->tool, problem).bytes);
            append(&problems, handler, lg_format("\"name\":%s", message));
            continue;
        }
        append(&tools, handler, lg_format("\"name\":%s", tool));
        for (const lg_argument *argument = handler->arguments; argument->key; argument++) {
            const char *key = lg_quoted(argument->key), *types = KINDS[argument->kind].json_types;
            append(&reads, handler, lg_format("\"tools\":[%s],\"path\":[%s],\"types\":[%s]", tool, key, types));
        }
    }
    return lg_format("{\"tools\":[%s],\"reads\":[%s],\"problems\":[%s]}", tools, reads, problems);
}

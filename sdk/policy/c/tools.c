/* The handlers that LG_TOOL defines, and the description of what they read. */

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

lg_verdict lg_dispatch(lg_call call) {
    const lg_handler *handler = handlers;
    while (handler && !lg_is(call.tool, handler->tool)) handler = handler->next;
    if (!handler) return lg_evaluate(call);
    lg_value values[LG_ARGUMENTS_MAX];
    for (const lg_argument *argument = handler->arguments; argument->key; argument++) {
        const lg_json json = lg_get(call.arguments, argument->key);
        if (!read_argument(json, argument->kind, &values[argument - handler->arguments])) {
            return lg_deny("policy_failed", "%s", lg_mismatch(json, KINDS[argument->kind].expected).bytes);
        }
    }
    return handler->evaluate(call, values);
}

/* For the inside of a JSON string. */
static const char *escaped(const char *text) {
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ') {
            return lg_format("%.*s\\u%04x%s", (int)(at - text), text, *at, escaped(at + 1)).bytes;
        }
    }
    return text;
}

/* Adds an object with these members, and the handler's place, to the inside of a JSON array. */
static void append(const char **list, const lg_handler *handler, lg_text members) {
    const char *file = escaped(handler->file + (strncmp(handler->file, "./", 2) ? 0 : 2));
    const char *comma = **list ? "," : "";
    *list = lg_format("%s%s{%s,\"file\":\"%s\",\"line\":%d}", *list, comma, members.bytes, file, handler->line).bytes;
}

static const char *problem_of(const lg_handler *handler) {
    const char *star = strrchr(handler->tool, '*');
    if (star && !star[1]) return "is no tool's name; evaluate a family of tools in `lg_evaluate`";
    for (const lg_handler *earlier = handlers; earlier != handler; earlier = earlier->next) {
        if (!strcmp(earlier->tool, handler->tool)) return "has a handler already, so this one would never run";
    }
    return NULL;
}

lg_text lg_description(void) {
    const char *tools = "", *reads = "", *problems = "";
    for (const lg_handler *handler = handlers; handler; handler = handler->next) {
        const char *tool = escaped(handler->tool), *problem = problem_of(handler);
        if (problem) {
            append(&problems, handler, lg_format("\"name\":\"`%s` %s\"", tool, problem));
            continue;
        }
        append(&tools, handler, lg_format("\"name\":\"%s\"", tool));
        for (const lg_argument *argument = handler->arguments; argument->key; argument++) {
            const char *key = escaped(argument->key), *types = KINDS[argument->kind].json_types;
            append(&reads, handler, lg_format("\"tools\":[\"%s\"],\"path\":[\"%s\"],\"types\":[%s]", tool, key, types));
        }
    }
    return lg_format("{\"tools\":[%s],\"reads\":[%s],\"problems\":[%s]}", tools, reads, problems);
}

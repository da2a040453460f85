/* Writes JSON. */

#include <stdio.h>
#include <string.h>

#include "internal.h"

/* As in \u001f. */
enum { ESCAPE_BYTES = 6 };

lg_json lg_json_string(lg_text text) {
    if (!text.bytes) lg_fail("expected a text, found nothing");
    char *const json = guest_realloc(NULL, 0, 1, ESCAPE_BYTES * text.length + 2), *out = json;
    *out++ = '"';
    for (const char *at = text.bytes; at < text.bytes + text.length; at++) {
        if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ') {
            out += snprintf(out, ESCAPE_BYTES + 1, "\\u%04x", *at);
        } else {
            *out++ = *at;
        }
    }
    strcpy(out, "\"");
    return (lg_json){.at = json};
}

const char *lg_quoted(const char *text) { return lg_json_string((lg_text){text, strlen(text)}).at; }

void lg_add_item(const char **items, const char *json) {
    *items = lg_format("%s%s%s", *items, **items ? "," : "", json).bytes;
}

void lg_add_member(const char **members, const char *key, const char *json) {
    lg_add_item(members, lg_format("%s:%s", lg_quoted(key), json).bytes);
}

void lg_add_list(const char **members, const char *key, const char *items) {
    if (*items) lg_add_member(members, key, lg_format("[%s]", items).bytes);
}

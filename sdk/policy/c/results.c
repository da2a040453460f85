/* Asks the host about the result that is being screened. */

#include <string.h>

#include "internal.h"

IMPORT("result-value") void host_result_value(lg_text *json);
IMPORT("result-failed") int host_result_failed(void);
IMPORT("count-in-result") uint32_t host_count_in_result(const char *selector, size_t length);
IMPORT("redact") void host_redact(const char *selector, size_t length, const char *code, size_t size);

lg_text lg_selector_json(lg_selector selector) {
    const char *members = "";
    if (selector.field) lg_add_member(&members, "field", lg_quoted(selector.field));
    if (selector.pattern) lg_add_member(&members, "pattern", lg_quoted(selector.pattern));
    if (selector.detector) lg_add_member(&members, "detector", lg_quoted(selector.detector));
    return lg_format("{%s}", members);
}

lg_json lg_result(void) {
    static lg_text json;
    if (!json.bytes) host_result_value(&json);
    return (lg_json){.at = json.bytes};
}

bool lg_result_failed(void) { return host_result_failed(); }

uint32_t lg_count_in_result(lg_selector selector) {
    const lg_text json = lg_selector_json(selector);
    return host_count_in_result(json.bytes, json.length);
}

void lg_redact(lg_selector selector, const char *code) {
    const lg_text json = lg_selector_json(selector);
    host_redact(json.bytes, json.length, code, strlen(code));
}

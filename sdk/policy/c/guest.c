/* Joins a policy to the lockgate:policy world, by the component model's canonical ABI. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "internal.h"

#define EXPORT(name) __attribute__((export_name(name)))

enum { MESSAGE_BYTES_MAX = 16 << 10 };

typedef struct {
    uint8_t is_some;
    lg_text text;
} optional_text;

typedef struct {
    uint8_t is_some;
    int32_t seconds;
    lg_text abbreviation;
} optional_offset;

typedef struct {
    uint8_t kind;
    lg_text code, message;
    uint8_t is_automatic;
    optional_text group;
    uint8_t or_allow;
} lowered_verdict;

IMPORT("attribute") void host_attribute(const char *name, size_t length, optional_text *value);
IMPORT("attribute-names") void host_attribute_names(lg_text *list);
IMPORT("now") uint64_t host_now(void);
IMPORT("total") uint64_t host_total(int scope, const char *key, size_t length);
IMPORT("add") void host_add(int scope, const char *key, size_t length, uint64_t amount, int expires, uint64_t seconds);
IMPORT("total-decimal") void host_total_decimal(int scope, const char *key, size_t length, lg_text *total);
IMPORT("add-decimal") void host_add_decimal(int scope, const char *key, size_t length, const char *amount, size_t size,
                                            int expires, uint64_t seconds);
IMPORT("give-back-on-failure") void host_give_back_on_failure(int scope, const char *key, size_t length);
IMPORT("lookup") void host_lookup(const char *table, size_t length, const char *key, size_t size, optional_text *row);
IMPORT("zone-offset") void host_zone_offset(const char *zone, size_t length, int64_t seconds, optional_offset *offset);
IMPORT("has-agent") int host_has_agent(void);
IMPORT("require-approvers") void host_require_approvers(uint32_t count);
IMPORT("remember-as") void host_remember_as(const lg_text *rules, size_t count);
IMPORT("confined") int host_confined(void);
IMPORT("trust-tier") void host_trust_tier(lg_text *tier);
IMPORT("autonomous") int host_autonomous(void);
IMPORT("tool-is-read-only") int host_tool_is_read_only(void);
IMPORT("tool-declaration") void host_tool_declaration(lg_text *json);
IMPORT("permissions") void host_permissions(lg_text *json);
IMPORT("facts") void host_facts(lg_text *json);
IMPORT("match-paths") void host_match_paths(const char *pattern, size_t length, lg_text *list);

bool lg_is_configured;

/* One byte more than was asked for, so that whatever the host writes ends in a NUL. */
EXPORT("cabi_realloc") void *guest_realloc(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)old_size, (void)alignment;
    char *block = realloc(old, size + 1);
    if (!block) lg_fail("out of memory");
    block[size] = 0;
    return block;
}

static lg_text text_of(const char *bytes) { return (lg_text){bytes, bytes ? strlen(bytes) : 0}; }

EXPORT("configure") optional_text *guest_configure(const char *settings, size_t length) {
    static optional_text refusal;
    setvbuf(stdout, NULL, _IONBF, 0);
    const char *text = settings + (strncmp(settings, "\xef\xbb\xbf", 3) ? 0 : 3);
    const lg_json json = lg_parse(text[strspn(text, " \t\r\n")] ? text : "{}");
    const char *why = json.at && strlen(settings) == length ? lg_configure(json) : "they are not JSON";
    lg_is_configured = true;
    refusal = (optional_text){why != NULL, text_of(why)};
    return &refusal;
}

EXPORT("describe") lg_text *guest_describe(const char *tools, size_t length) {
    static lg_text description;
    (void)tools, (void)length;
    description = lg_description();
    return &description;
}

EXPORT("needs") lg_text *guest_needs(void) {
    static lg_text needs;
    needs = lg_needs();
    return &needs;
}

static lowered_verdict *lower(lg_verdict verdict) {
    static lowered_verdict lowered;
    if (verdict.message.length > MESSAGE_BYTES_MAX) {
        verdict.message.length = MESSAGE_BYTES_MAX;
        while ((verdict.message.bytes[verdict.message.length] & 0xc0) == 0x80) verdict.message.length--;
    }
    if (verdict.approvers) host_require_approvers(verdict.approvers);
    lowered = (lowered_verdict){
        .kind = verdict.kind == LG_ALLOW ? 0 : verdict.kind == LG_ASK ? 2 : 1,
        .code = text_of(verdict.code ? verdict.code : "policy_failed"),
        .message = verdict.message,
        .is_automatic = verdict.automatic && !verdict.group,
        .group = {verdict.group != NULL, text_of(verdict.group)},
        .or_allow = verdict.or_allow,
    };
    return &lowered;
}

EXPORT("evaluate") lowered_verdict *guest_evaluate(const char *tool, size_t length, const char *arguments, size_t size) {
    (void)size;
    return lower(lg_dispatch((lg_call){{tool, length}, {.at = arguments}}));
}

EXPORT("screen-result") lowered_verdict *guest_screen(const char *tool, size_t length, const char *arguments, size_t size) {
    (void)size;
    const lg_result_verdict verdict = lg_screen((lg_call){{tool, length}, {.at = arguments}});
    return lower(verdict.passes ? lg_allow() : (lg_verdict){.code = verdict.code, .message = verdict.message});
}

_Noreturn void lg_fail(const char *why) {
    puts(why);
    __builtin_trap();
}

bool lg_is(lg_text text, const char *other) { return text.length == strlen(other) && lg_starts_with(text, other); }

bool lg_starts_with(lg_text text, const char *prefix) {
    return text.bytes && text.length >= strlen(prefix) && !memcmp(text.bytes, prefix, strlen(prefix));
}

lg_text lg_format(const char *format, ...) {
    if (!strchr(format, '%')) return text_of(format);
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    const int length = vsnprintf(NULL, 0, format, values);
    if (length < 0) lg_fail("cannot format a message");
    char *text = guest_realloc(NULL, 0, 1, (size_t)length);
    vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    va_end(values);
    return (lg_text){text, (size_t)length};
}

lg_text lg_attribute(const char *name) {
    optional_text value;
    host_attribute(name, strlen(name), &value);
    return value.is_some ? value.text : text_of(NULL);
}

const lg_text *lg_attribute_names(size_t *count) {
    lg_text list;
    host_attribute_names(&list);
    *count = list.length;
    return (const void *)list.bytes;
}

uint64_t lg_now_ms(void) { return host_now(); }
bool lg_autonomous(void) { return host_autonomous(); }
bool lg_has_agent(void) { return host_has_agent(); }
bool lg_confined(void) { return host_confined(); }
bool lg_tool_is_read_only(void) { return host_tool_is_read_only(); }
uint64_t lg_total(lg_counter counter) { return host_total((int)counter.scope, counter.key.bytes, counter.key.length); }

void lg_add(lg_counter counter, uint64_t amount) {
    const lg_text key = counter.key;
    host_add((int)counter.scope, key.bytes, key.length, amount, counter.keep_seconds != 0, counter.keep_seconds);
}

lg_decimal lg_total_decimal(lg_counter counter) {
    lg_text total;
    host_total_decimal((int)counter.scope, counter.key.bytes, counter.key.length, &total);
    return lg_decimal_from(total.bytes);
}

void lg_add_decimal(lg_counter counter, lg_decimal amount) {
    const lg_text key = counter.key, text = text_of(lg_decimal_text(amount));
    if (amount.units < 0) lg_fail(lg_format("a counter can only grow, so %s cannot be added", text.bytes).bytes);
    const uint64_t keep = counter.keep_seconds;
    host_add_decimal((int)counter.scope, key.bytes, key.length, text.bytes, text.length, keep != 0, keep);
}

void lg_give_back_on_failure(lg_counter counter) {
    host_give_back_on_failure((int)counter.scope, counter.key.bytes, counter.key.length);
}

lg_json lg_lookup(const char *table, lg_text key) {
    if (!key.bytes) lg_fail("expected a key to look up, found nothing");
    optional_text row;
    host_lookup(table, strlen(table), key.bytes, key.length, &row);
    return row.is_some ? (lg_json){.at = row.text.bytes} : (lg_json){.at = NULL};
}

lg_time lg_local_time(const char *zone) {
    const int64_t now = (int64_t)(host_now() / 1000);
    optional_offset offset;
    host_zone_offset(zone, strlen(zone), now, &offset);
    if (!offset.is_some) lg_fail(lg_format("there is no time zone `%s`", zone).bytes);
    struct tm shown;
    if (!gmtime_r(&(time_t){now + offset.seconds}, &shown)) lg_fail("the time is out of range");
    const int year = shown.tm_year + 1900, month = shown.tm_mon + 1, weekday = shown.tm_wday ? shown.tm_wday : 7;
    const char *date = lg_format("%04d-%02d-%02d", year, month, shown.tm_mday).bytes;
    return (lg_time){date, year, month, shown.tm_mday, shown.tm_hour, shown.tm_min, shown.tm_sec, weekday};
}

void lg_remember_as(const lg_text *rules, size_t count) { host_remember_as(rules, count); }

lg_text lg_trust_tier(void) {
    lg_text tier;
    host_trust_tier(&tier);
    return tier;
}

lg_json lg_tool_declaration(void) {
    lg_text json;
    host_tool_declaration(&json);
    return (lg_json){.at = json.bytes};
}

lg_json lg_permissions(void) {
    if (!host_has_agent()) lg_fail("the policy reads the run's permissions, but the run has no agent");
    lg_text json;
    host_permissions(&json);
    return (lg_json){.at = json.bytes};
}

lg_json lg_facts(void) {
    lg_text json;
    host_facts(&json);
    return (lg_json){.at = json.bytes};
}

const uint8_t *lg_match_paths(const char *pattern, size_t *count) {
    lg_text list;
    host_match_paths(pattern, strlen(pattern), &list);
    *count = list.length;
    return (const uint8_t *)list.bytes;
}

/* Write a Lockgate policy in C: define lg_configure, and an LG_TOOL for each tool.
 * history.h is about the run's earlier calls, and results.h about what a tool returned.
 *
 * Each call gets a fresh instance, so nothing needs freeing. printf is shown by `lockgate policy test`. */

#ifndef LOCKGATE_H
#define LOCKGATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* UTF-8, which may hold a NUL. One always follows it. `bytes` is NULL for no text at all. */
typedef struct {
    const char *bytes;
    size_t length;
} lg_text;

bool lg_is(lg_text text, const char *other);
bool lg_starts_with(lg_text text, const char *prefix);
lg_text lg_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A JSON value, or with `at` NULL a missing one. */
typedef struct {
    const char *at;
    /* The key that it was found by, if any, for errors. */
    const char *key;
} lg_json;

typedef enum { LG_MISSING, LG_NULL, LG_BOOL, LG_NUMBER, LG_STRING, LG_ARRAY, LG_OBJECT } lg_type;

lg_type lg_type_of(lg_json value);
/* Missing if there is no such member, or `object` is not one. */
lg_json lg_get(lg_json object, const char *key);
/* for (lg_json item = lg_first(array); item.at; item = lg_next(item)) */
lg_json lg_first(lg_json array);
lg_json lg_next(lg_json item);
/* These fail, as lg_fail does, on a value that is missing or of another type. */
bool lg_bool(lg_json value);
double lg_number(lg_json value);
int64_t lg_integer(lg_json value);
lg_text lg_string(lg_json value);
/* False for anything but that string. */
bool lg_string_is(lg_json value, const char *other);
/* A text as a JSON string, and a value as JSON text. Each fails if it is given nothing. */
lg_json lg_json_string(lg_text text);
lg_text lg_json_text(lg_json value);

/* An exact number, for money: below 10^20, with up to 18 places. Whatever does not fit fails, as lg_fail does. */
typedef struct {
    __int128 units;
} lg_decimal;

/* From a JSON number, or one that is written as a string. */
lg_decimal lg_decimal_of(lg_json value);
/* From a constant such as "19.99". */
lg_decimal lg_decimal_from(const char *text);
/* -1, 0 or 1, as `a` is less than, equal to or greater than `b`. */
int lg_compare(lg_decimal a, lg_decimal b);
lg_decimal lg_plus(lg_decimal a, lg_decimal b);
lg_decimal lg_minus(lg_decimal a, lg_decimal b);
lg_decimal lg_times(lg_decimal a, int64_t count);
/* With no exponent and no trailing zeros. */
const char *lg_decimal_text(lg_decimal number);

/* Prints why and traps, which denies the call, withholds the result or refuses the bundle. */
_Noreturn void lg_fail(const char *why);

/* A tool call that has passed every native stage, its tool's schema included. */
typedef struct {
    lg_text tool;
    lg_json arguments;
} lg_call;

/* Make one with lg_allow, lg_deny or lg_ask. One that is all zeros denies. */
typedef struct {
    enum { LG_DENY, LG_ALLOW, LG_ASK } kind;
    /* A constant of 1 to 64 of a-z0-9_.-, which reaches the ledger. The message does not. */
    const char *code;
    lg_text message;
    /* For an ask: the group to ask, or whether a model judge goes first. */
    const char *group;
    bool automatic;
    /* For an ask: whether an autonomous run is allowed. */
    bool or_allow;
    /* For an ask that is not automatic: how many different people must approve, up to 16. 0 means 1. */
    uint32_t approvers;
} lg_verdict;

#define lg_allow() ((lg_verdict){.kind = LG_ALLOW})
#define lg_deny(name, ...) ((lg_verdict){.kind = LG_DENY, .code = (name), .message = lg_format(__VA_ARGS__)})
#define lg_ask(name, ...) ((lg_verdict){.kind = LG_ASK, .code = (name), .message = lg_format(__VA_ARGS__)})

/* If this evaluation asks, an approver may have the answer remembered, as these rules, which are copied.
 * Together they must cover all that is being asked. The last call counts. */
void lg_remember_as(const lg_text *rules, size_t count);

/* Yours. It gets the JSON settings, or {}, and returns NULL or why it refuses them. */
const char *lg_configure(lg_json settings);

/* Yours, for each tool. Nothing in memory survives to the next call: use a counter.
 *
 *     LG_TOOL("refund", (lg_decimal, amount), (lg_text, payee, "pay-to")) { return lg_allow(); }
 *
 * The body gets `call`, and up to 8 arguments: each is a type, a name, and its key if that is not the name. A bool,
 * int64_t, double, lg_decimal or lg_text that is missing or of another type denies the call, and an lg_json may be
 * anything. Lockgate holds the tool and the keys against the bundle's tools.json. */
#define LG_TOOL(...) LG_DEFINE_HANDLER(lg_verdict, evaluate, __COUNTER__, __VA_ARGS__)

#include "results.h"

#include "handler.h"

/* Yours if you want it, for any other tool. Without it, those are denied. */
lg_verdict lg_evaluate(lg_call call);

/* A total that the host keeps. It may forget it `keep_seconds` after its last addition, unless that is 0. */
typedef struct {
    enum { LG_RUN, LG_TENANT } scope;
    lg_text key;
    uint64_t keep_seconds;
} lg_counter;

/* What the clocks and calendars of one zone show. */
typedef struct {
    /* Such as 2026-01-31, for a daily counter's key. */
    const char *date;
    /* A month is from 1, and a weekday from 1 for Monday to 7 for Sunday. */
    int year, month, day, hour, minute, second, weekday;
} lg_time;

/* The time of the call in an IANA zone such as "Europe/Berlin". It fails if there is no such zone. */
lg_time lg_local_time(const char *zone);

/* Allow on LG_ALWAYS, and deny on anything but LG_NEVER. */
enum { LG_NEVER, LG_MAYBE, LG_ALWAYS };

/* What the host knows about the call being evaluated. wit/policy.wit says what each means. */
lg_text lg_attribute(const char *name);
const lg_text *lg_attribute_names(size_t *count);
uint64_t lg_now_ms(void);
uint64_t lg_total(lg_counter counter);
void lg_add(lg_counter counter, uint64_t amount);
lg_decimal lg_total_decimal(lg_counter counter);
void lg_add_decimal(lg_counter counter, lg_decimal amount);
void lg_give_back_on_failure(lg_counter counter);
/* Missing if there is no such row. A table that is missing, too old or not declared denies the call. */
lg_json lg_lookup(const char *table, lg_text key);
lg_text lg_trust_tier(void);
bool lg_autonomous(void);
bool lg_confined(void);
bool lg_tool_is_read_only(void);
lg_json lg_tool_declaration(void);
bool lg_has_agent(void);
/* It fails in a run with no agent. */
lg_json lg_permissions(void);
lg_json lg_facts(void);
const uint8_t *lg_match_paths(const char *pattern, size_t *count);

/* Has the bundle refused, before any call, unless it declares this table. Call it from lg_configure. */
void lg_use_table(const char *name);

#include "history.h"

/* Checks text that is followed by a NUL. Missing if it is not JSON. */
lg_json lg_parse(const char *text);

#endif

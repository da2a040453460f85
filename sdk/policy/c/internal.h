/* Shared by the SDK's own files. */

#ifndef LOCKGATE_INTERNAL_H
#define LOCKGATE_INTERNAL_H

#include "lockgate.h"

#define IMPORT(name) __attribute__((import_module("lockgate:policy/context@1.0.0"), import_name(name)))

extern bool lg_is_configured;

/* It fails if there is no memory, and puts a NUL after the block. */
void *guest_realloc(void *old, size_t old_size, size_t alignment, size_t size);

/* Such as "`amount`: expected a number, found null". */
lg_text lg_mismatch(lg_json value, const char *expected);
bool lg_read_integer(lg_json value, int64_t *number);
bool lg_read_decimal(lg_json value, lg_decimal *number);
#define LG_EXPECTED_INTEGER "an integer of 64 bits"
#define LG_EXPECTED_DECIMAL "a number below 10^20 with at most 18 places"

/* As a JSON string. */
const char *lg_quoted(const char *text);
/* These add to the inside of a JSON array or object, which starts as "". An empty list is left out. */
void lg_add_item(const char **items, const char *json);
void lg_add_member(const char **members, const char *key, const char *json);
void lg_add_list(const char **members, const char *key, const char *items);
lg_text lg_selector_json(lg_selector selector);

/* Gives the call to its tool's handler, or else to lg_evaluate. */
lg_verdict lg_dispatch(lg_call call);
/* Gives the result to each handler that names its tool, until one withholds it. */
lg_result_verdict lg_screen(lg_call call);
/* The tools that those handlers name, as the inside of a JSON array. */
const char *lg_screened_tools(void);
bool lg_uses_history(void);
/* The answers of the describe and needs exports. */
lg_text lg_description(void);
lg_text lg_needs(void);

#endif

/* Shared by the SDK's own files. */

#ifndef LOCKGATE_INTERNAL_H
#define LOCKGATE_INTERNAL_H

#include "lockgate.h"

/* Such as "`amount`: expected a number, found null". */
lg_text lg_mismatch(lg_json value, const char *expected);
bool lg_read_integer(lg_json value, int64_t *number);
bool lg_read_decimal(lg_json value, lg_decimal *number);
#define LG_EXPECTED_INTEGER "an integer of 64 bits"
#define LG_EXPECTED_DECIMAL "a number below 10^20 with at most 18 places"

/* Gives the call to its tool's handler, or else to lg_evaluate. */
lg_verdict lg_dispatch(lg_call call);
/* The answer of the describe export. */
lg_text lg_description(void);

#endif

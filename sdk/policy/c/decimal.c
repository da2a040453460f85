/* Exact numbers, counted in units of 10^-18. What does not fit fails, and is never rounded. */

#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { PLACES = 18, DIGITS_MAX = 38 };

static const uint64_t UNITS_IN_ONE = 1000000000000000000;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Returns what follows the number, or NULL. */
static const char *read_number(const char *at, lg_decimal *number) {
    const bool is_negative = *at == '-';
    const char *const start = at += is_negative;
    if (!is_digit(*at)) return NULL;
    while (is_digit(*at)) at++;
    /* The power of ten, in units, of the first digit. */
    long long power = at - start - 1 + PLACES;
    if (*at == '.' && is_digit(at[1])) at += 1 + strspn(at + 1, "0123456789");
    const char *const end = at;
    if ((*at == 'e' || *at == 'E') && is_digit(at[1 + (at[1] == '+' || at[1] == '-')])) {
        char *after;
        power += strtol(at + 1, &after, 10);
        at = after;
    }
    __int128 units = 0;
    for (const char *digit = start; digit < end; digit++) {
        if (*digit == '.') continue;
        if (*digit != '0' && (power < 0 || power >= DIGITS_MAX)) return NULL;
        if (power-- >= 0) units = 10 * units + (*digit - '0');
    }
    /* Arithmetic on 128 bits is slow in Wasm, so this takes the trailing zeros 18 at a time. */
    while (units && power >= 0) {
        uint64_t scale = 1;
        for (; power >= 0 && scale < UNITS_IN_ONE; power--) scale *= 10;
        units *= scale;
    }
    number->units = is_negative ? -units : units;
    return at;
}

bool lg_read_decimal(lg_json value, lg_decimal *number) {
    if (lg_type_of(value) == LG_NUMBER) return read_number(value.at, number);
    const char *end = lg_type_of(value) == LG_STRING ? read_number(value.at + 1, number) : NULL;
    return end && *end == '"';
}

lg_decimal lg_decimal_of(lg_json value) {
    lg_decimal number;
    if (!lg_read_decimal(value, &number)) lg_fail(lg_mismatch(value, LG_EXPECTED_DECIMAL).bytes);
    return number;
}

lg_decimal lg_decimal_from(const char *text) {
    lg_decimal number;
    const char *end = read_number(text, &number);
    if (!end || *end) lg_fail(lg_format("expected " LG_EXPECTED_DECIMAL ", found %.40s", text).bytes);
    return number;
}

int lg_compare(lg_decimal a, lg_decimal b) { return (a.units > b.units) - (a.units < b.units); }

lg_decimal lg_plus(lg_decimal a, lg_decimal b) {
    if (__builtin_add_overflow(a.units, b.units, &a.units)) lg_fail("a sum is too large for an lg_decimal");
    return a;
}

lg_decimal lg_minus(lg_decimal a, lg_decimal b) {
    if (__builtin_sub_overflow(a.units, b.units, &a.units)) lg_fail("a difference is too large for an lg_decimal");
    return a;
}

lg_decimal lg_times(lg_decimal a, int64_t count) {
    if (__builtin_mul_overflow(a.units, (__int128)count, &a.units)) lg_fail("a product is too large for an lg_decimal");
    return a;
}

const char *lg_decimal_text(lg_decimal number) {
    /* One more digit than a parsed number has, a sign, a point and a NUL. */
    enum { SIZE = DIGITS_MAX + 4 };
    char *at = malloc(SIZE);
    if (!at) lg_fail("out of memory");
    *(at += SIZE - 1) = 0;
    const unsigned __int128 units = number.units < 0 ? -(unsigned __int128)number.units : (unsigned __int128)number.units;
    unsigned __int128 whole = units / UNITS_IN_ONE;
    uint64_t fraction = (uint64_t)(units - whole * UNITS_IN_ONE);
    if (fraction) {
        for (int place = 0; place < PLACES; place++, fraction /= 10) {
            if (*at || fraction % 10) *--at = (char)('0' + fraction % 10);
        }
        *--at = '.';
    }
    /* Without its last digit, the rest fits in 64 bits. */
    uint64_t tens = (uint64_t)(whole / 10);
    *--at = (char)('0' + (uint64_t)whole - 10 * tens);
    for (; tens; tens /= 10) *--at = (char)('0' + tens % 10);
    if (number.units < 0) *--at = '-';
    return at;
}

/* Reads JSON where it lies. Only lg_parse checks it: the rest take it to be well formed. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { DEPTH_MAX = 128 };

static const lg_json MISSING = {.at = NULL};

static const char *skip_space(const char *at) {
    while (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n') at++;
    return at;
}

/* Each skip returns what follows, or NULL if the text is malformed. */
static const char *skip_string(const char *at) {
    if (*at++ != '"') return NULL;
    for (; *at != '"'; at++) {
        if ((unsigned char)*at < ' ') return NULL;
        if (*at != '\\') continue;
        if (!*++at || !strchr("\"\\/bfnrtu", *at)) return NULL;
        if (*at == 'u' && strspn(at + 1, "0123456789abcdefABCDEF") < 4) return NULL;
    }
    return at + 1;
}

static const char *skip_digits(const char *at) {
    const char *start = at;
    while (*at >= '0' && *at <= '9') at++;
    return at == start ? NULL : at;
}

static const char *skip_scalar(const char *at) {
    if (*at == '"') return skip_string(at);
    if (!strncmp(at, "true", 4) || !strncmp(at, "null", 4)) return at + 4;
    if (!strncmp(at, "false", 5)) return at + 5;
    at = skip_digits(at + (*at == '-'));
    if (at && *at == '.') at = skip_digits(at + 1);
    if (at && (*at == 'e' || *at == 'E')) at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const char *skip_value(const char *at, int depth) {
    if (*at != '[' && *at != '{') return skip_scalar(at);
    const char close = *at == '[' ? ']' : '}';
    if (depth == DEPTH_MAX) return NULL;
    if (*skip_space(at + 1) == close) return skip_space(at + 1) + 1;
    do {
        at = skip_space(at + 1);
        if (close == '}') {
            if (!(at = skip_string(at)) || *(at = skip_space(at)) != ':') return NULL;
            at = skip_space(at + 1);
        }
        if (!(at = skip_value(at, depth + 1))) return NULL;
    } while (*(at = skip_space(at)) == ',');
    return *at == close ? at + 1 : NULL;
}

lg_json lg_parse(const char *text) {
    const char *end = skip_value(text = skip_space(text), 0);
    return end && !*skip_space(end) ? (lg_json){.at = text} : MISSING;
}

lg_type lg_type_of(lg_json value) {
    switch (value.at ? *value.at : 0) {
        case 0: return LG_MISSING;
        case 'n': return LG_NULL;
        case 't':
        case 'f': return LG_BOOL;
        case '"': return LG_STRING;
        case '[': return LG_ARRAY;
        case '{': return LG_OBJECT;
        default: return LG_NUMBER;
    }
}

lg_json lg_first(lg_json array) {
    if (lg_type_of(array) != LG_ARRAY) return MISSING;
    const char *at = skip_space(array.at + 1);
    return *at == ']' ? MISSING : (lg_json){.at = at};
}

lg_json lg_next(lg_json item) {
    if (!item.at) return MISSING;
    const char *at = skip_value(item.at, 0);
    /* What lies beyond it would read as missing. */
    if (!at) lg_fail("the value is nested too deeply to read");
    return *(at = skip_space(at)) == ',' ? (lg_json){.at = skip_space(at + 1)} : MISSING;
}

lg_json lg_get(lg_json object, const char *key) {
    if (lg_type_of(object) != LG_OBJECT) return (lg_json){NULL, key};
    for (lg_json name = {.at = skip_space(object.at + 1)}; lg_type_of(name) == LG_STRING;) {
        const lg_json value = {skip_space(skip_space(skip_string(name.at)) + 1), key};
        if (lg_string_is(name, key)) return value;
        name = lg_next(value);
    }
    return (lg_json){NULL, key};
}

lg_text lg_json_text(lg_json value) {
    if (!value.at) lg_fail(lg_mismatch(value, "a value").bytes);
    const char *end = skip_value(value.at, 0);
    if (!end) lg_fail("the value is nested too deeply to read");
    return lg_format("%.*s", (int)(end - value.at), value.at);
}

lg_text lg_mismatch(lg_json value, const char *expected) {
    static const char *const KINDS[] = {
        [LG_MISSING] = "nothing", [LG_STRING] = "a string", [LG_ARRAY] = "a list", [LG_OBJECT] = "an object",
    };
    const char *found = KINDS[lg_type_of(value)];
    if (!found) found = lg_format("%.*s", (int)(skip_scalar(value.at) - value.at), value.at).bytes;
    const char *where = value.key ? lg_format("`%s`: ", value.key).bytes : "";
    return lg_format("%sexpected %s, found %.40s", where, expected, found);
}

bool lg_bool(lg_json value) {
    if (lg_type_of(value) != LG_BOOL) lg_fail(lg_mismatch(value, "true or false").bytes);
    return *value.at == 't';
}

double lg_number(lg_json value) {
    if (lg_type_of(value) != LG_NUMBER) lg_fail(lg_mismatch(value, "a number").bytes);
    return strtod(value.at, NULL);
}

bool lg_read_integer(lg_json value, int64_t *number) {
    if (lg_type_of(value) != LG_NUMBER) return false;
    char *end;
    errno = 0;
    *number = strtoll(value.at, &end, 10);
    return !errno && end == skip_scalar(value.at);
}

int64_t lg_integer(lg_json value) {
    int64_t number;
    if (!lg_read_integer(value, &number)) lg_fail(lg_mismatch(value, LG_EXPECTED_INTEGER).bytes);
    return number;
}

static uint32_t hex_unit(const char *at) {
    const char digits[] = {at[0], at[1], at[2], at[3], 0};
    return (uint32_t)strtoul(digits, NULL, 16);
}

static char *put_utf8(char *out, uint32_t code) {
    static const unsigned char LEADS[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(LEADS[more] | code >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

lg_text lg_string(lg_json value) {
    static const char LETTERS[] = "bfnrt", MEANINGS[] = "\b\f\n\r\t";
    if (lg_type_of(value) != LG_STRING) lg_fail(lg_mismatch(value, "a string").bytes);
    char *const text = malloc((size_t)(skip_string(value.at) - value.at)), *out = text;
    if (!text) lg_fail("out of memory");
    for (const char *at = value.at + 1; *at != '"'; at++) {
        if (*at != '\\') {
            *out++ = *at;
        } else if (*++at != 'u') {
            const char *letter = strchr(LETTERS, *at);
            *out++ = letter ? MEANINGS[letter - LETTERS] : *at;
        } else {
            uint32_t code = hex_unit(at + 1);
            at += 4;
            if (code >> 10 == 0x36 && at[1] == '\\' && at[2] == 'u' && hex_unit(at + 3) >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (hex_unit(at + 3) & 0x3ff));
                at += 6;
            }
            out = put_utf8(out, code >> 11 == 0x1b ? 0xfffd : code);
        }
    }
    *out = 0;
    return (lg_text){text, (size_t)(out - text)};
}

bool lg_string_is(lg_json value, const char *other) {
    if (lg_type_of(value) != LG_STRING) return false;
    const char *at = value.at + 1, *rest = other;
    while (*at != '"' && *at != '\\' && *at == *rest) at++, rest++;
    return *at == '\\' ? lg_is(lg_string(value), other) : *at == '"' && !*rest;
}

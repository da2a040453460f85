/* What LG_TOOL and LG_RESULT expand to. lockgate.h includes this, and a policy uses none of it directly. */

enum { LG_ARGUMENTS_MAX = 8 };

typedef enum { LG_AS_JSON, LG_AS_BOOL, LG_AS_INTEGER, LG_AS_NUMBER, LG_AS_DECIMAL, LG_AS_TEXT } lg_kind;

typedef union {
    lg_json json;
    bool boolean;
    int64_t integer;
    double number;
    lg_decimal decimal;
    lg_text text;
} lg_value;

typedef struct {
    const char *key;
    lg_kind kind;
} lg_argument;

typedef struct lg_handler {
    const char *tool, *file;
    int line;
    /* It has one of these two. */
    lg_verdict (*evaluate)(lg_call call, const lg_value *values);
    lg_result_verdict (*screen)(lg_call call, const lg_value *values);
    /* Ends at one with no key. */
    lg_argument arguments[LG_ARGUMENTS_MAX + 1];
    struct lg_handler *next;
} lg_handler;

void lg_register(lg_handler *handler);

#define LG_DEFINE_HANDLER(verdict, slot, id, ...) LG_DEFINE_NUMBERED_HANDLER(verdict, slot, id, __VA_ARGS__)
#define LG_DEFINE_NUMBERED_HANDLER(verdict, slot, id, name, ...)                                          \
    static verdict lg_body_##id(lg_call call LG_EACH(LG_PARAMETER, __VA_ARGS__));                         \
    static verdict lg_handle_##id(lg_call call, __attribute__((unused)) const lg_value *values) {         \
        return lg_body_##id(call LG_EACH(LG_VALUE, __VA_ARGS__));                                         \
    }                                                                                                     \
    __attribute__((constructor)) static void lg_register_##id(void) {                                     \
        static lg_handler handler = {.tool = name, .file = __FILE__, .line = __LINE__,                    \
            .slot = lg_handle_##id, .arguments = {LG_EACH(LG_ARGUMENT, __VA_ARGS__){0}}};                 \
        lg_register(&handler);                                                                            \
    }                                                                                                     \
    static verdict lg_body_##id(__attribute__((unused)) lg_call call LG_EACH(LG_PARAMETER, __VA_ARGS__))

#define LG_PARAMETER(index, type, name, ...) , type name
#define LG_VALUE(index, type, ...) , *(const type *)&values[index]
#define LG_ARGUMENT(index, type, name, ...) {LG_FIRST(__VA_ARGS__ __VA_OPT__(, ) #name, 0), LG_KIND(type)},
#define LG_FIRST(first, ...) first
#define LG_KIND(type)                                                                                     \
    _Generic((type *)NULL, lg_json *: LG_AS_JSON, bool *: LG_AS_BOOL, int64_t *: LG_AS_INTEGER,           \
             double *: LG_AS_NUMBER, lg_decimal *: LG_AS_DECIMAL, lg_text *: LG_AS_TEXT)

/* Gives `step` each parenthesised argument, after its index. */
#define LG_EACH(step, ...) __VA_OPT__(LG_EACH_0(step, __VA_ARGS__))
#define LG_EACH_0(step, one, ...) LG_APPLY(step, 0, LG_OPEN one) __VA_OPT__(LG_EACH_1(step, __VA_ARGS__))
#define LG_EACH_1(step, one, ...) LG_APPLY(step, 1, LG_OPEN one) __VA_OPT__(LG_EACH_2(step, __VA_ARGS__))
#define LG_EACH_2(step, one, ...) LG_APPLY(step, 2, LG_OPEN one) __VA_OPT__(LG_EACH_3(step, __VA_ARGS__))
#define LG_EACH_3(step, one, ...) LG_APPLY(step, 3, LG_OPEN one) __VA_OPT__(LG_EACH_4(step, __VA_ARGS__))
#define LG_EACH_4(step, one, ...) LG_APPLY(step, 4, LG_OPEN one) __VA_OPT__(LG_EACH_5(step, __VA_ARGS__))
#define LG_EACH_5(step, one, ...) LG_APPLY(step, 5, LG_OPEN one) __VA_OPT__(LG_EACH_6(step, __VA_ARGS__))
#define LG_EACH_6(step, one, ...) LG_APPLY(step, 6, LG_OPEN one) __VA_OPT__(LG_EACH_7(step, __VA_ARGS__))
#define LG_EACH_7(step, one) LG_APPLY(step, 7, LG_OPEN one)
#define LG_APPLY(step, ...) step(__VA_ARGS__)
#define LG_OPEN(...) __VA_ARGS__

/* What a tool returned, and the handlers that screen it. lockgate.h includes this. */

/* Make one with lg_pass_result or lg_withhold. One that is all zeros withholds. */
typedef struct {
    bool passes;
    const char *code;
    /* The agent gets it in place of the result, so do not quote the result in it. */
    lg_text message;
} lg_result_verdict;

#define lg_pass_result() ((lg_result_verdict){.passes = true})
#define lg_withhold(name, ...) ((lg_result_verdict){.code = (name), .message = lg_format(__VA_ARGS__)})

/* Yours, for each tool whose results you screen. A final * stands for any ending.
 *
 *     LG_RESULT("find_order", (lg_text, order_id)) { return lg_pass_result(); }
 *
 * The body gets what an LG_TOOL's does. Each handler that names a tool screens its results, and a failure withholds.
 * A body that can end without a verdict does not compile. */
#define LG_RESULT(...)                                  \
    _Pragma("clang diagnostic error \"-Wreturn-type\"") \
    LG_DEFINE_HANDLER(lg_result_verdict, screen, __COUNTER__, __VA_ARGS__)

/* Finds parts of a result: a field, a pattern or a detector, or a field and one of the others within it. */
typedef struct {
    /* A path such as "card.number", at any depth. */
    const char *field;
    /* A regular expression, which the host runs. */
    const char *pattern;
    /* "card_number", "iban" or "credential". */
    const char *detector;
} lg_selector;

/* Has the bundle refused, before any call, if the selector is wrong. Call it from lg_configure. */
void lg_use_selector(lg_selector selector);

/* These are only for an LG_RESULT. The value of a result that is not JSON is its text, as a string. */
lg_json lg_result(void);
bool lg_result_failed(void);
uint32_t lg_count_in_result(lg_selector selector);
/* Has all that the selector finds replaced, if the result is passed. `code` is as a denial's. */
void lg_redact(lg_selector selector, const char *code);

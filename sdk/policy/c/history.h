/* The run's earlier calls, and where a value came from. lockgate.h includes this. */

/* Has runs keep their history, which the rest of this file reads. Call it from lg_configure. */
void lg_use_history(void);

enum { LG_QUERY_ITEMS_MAX = 8 };

/* What became of an earlier call. An LG_ALLOWED one has no result yet. */
enum { LG_DENIED = 1, LG_ASKED = 2, LG_ALLOWED = 4, LG_SUCCEEDED = 8, LG_FAILED = 16 };

/* A path such as "order.id", and the value that it must equal. */
typedef struct {
    const char *path;
    lg_json value;
} lg_equality;

/* Each member that is not zero narrows the search.
 *
 *     lg_history((lg_history_query){.tools = {"find_order"}, .arguments = {{"id", lg_json_string(id)}}}) */
typedef struct {
    /* A final * stands for any ending. */
    const char *tools[LG_QUERY_ITEMS_MAX];
    /* Joined by |. By default LG_ALLOWED | LG_SUCCEEDED | LG_FAILED. */
    unsigned outcomes;
    lg_equality arguments[LG_QUERY_ITEMS_MAX], result[LG_QUERY_ITEMS_MAX];
    uint64_t within_seconds;
    /* How many calls to list: 10 by default, and at most 1,000. All are counted. */
    uint32_t limit;
    bool without_results;
    /* Whether a result that is only text, or was not kept, passes `result`. Set it for a denial. */
    bool or_without_fields;
} lg_history_query;

typedef struct {
    int64_t count;
    /* The latest of them, latest first: an array of objects with id, tool, at_ms, outcome, arguments and result. */
    lg_json calls;
} lg_earlier_calls;

lg_earlier_calls lg_history(lg_history_query query);

/* A field of an earlier call's result. */
typedef struct {
    lg_text tool, call, field;
} lg_result_field;

/* Where a value came from. */
typedef struct {
    lg_text value;
    /* Nothing that the run has seen, any part of a result, a field that is declared trusted, or the user's words. */
    enum { LG_NOWHERE, LG_UNTRUSTED, LG_TRUSTED, LG_INTENT } origin;
    /* The results of that kind that it appears in. */
    const lg_result_field *sources;
    size_t source_count;
    /* The rest of a sentence about the value, such as "appears only in the text of bill.txt". */
    lg_text summary;
} lg_provenance;

/* Of a whole value. A card shows each answer. */
lg_provenance lg_origin(lg_text value);
/* Of each email address, link and account number in a text. */
const lg_provenance *lg_origins_in(lg_text text, size_t *count);
/* The fields declared private whose values a text or JSON carries. */
const lg_result_field *lg_private_values(lg_text text, size_t *count);

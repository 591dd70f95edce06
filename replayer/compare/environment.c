/* Flattens each trace's surroundings to names and values, so that new facts need no code here. */
#include <fnmatch.h>
#include <inttypes.h>

#include "replayer/compare/compare.h"
#include "replayer/wording.h"
#include "schema/cards.h"
#include "schema/cuda_libraries.h"
#include "schema/query.h"

enum {
    MAX_JOINED_VALUES = 16
};

/* What only tells how a run went, or when. */
static const char *const ignored[] = {
    "started*",         "job_pid",       "cut_short",   "complete",     "exit_code",
    "signal",           "oldest_reader", "processes_*", "*_at_failure", "snapshots_missed",
    "*_free_bytes",     "*RANK",         "CULPRIT_*",   "forked",       "rank",
    "torch_operators",  "tensor_bounds", "checkpoint*", "window_*",     "sealed",
    "streams_report",   "attached",      "detached",    "budget",       (CARD_KEY_PREFIX "*"),
    "uploads_left_out",
};

static const char *const bookkeeping[] = {"pid", "loaded", "path", "place"};

/* The first that matches counts, and the order is the order of suspicion. */
static const struct weight {
    const char *pattern;
    enum suspicion suspicion;
} weights[] = {
    {"unresolved symbols", SUSPICION_HIGH},
    {"card architecture", SUSPICION_HIGH},
    {"* architectures", SUSPICION_HIGH},
    {"cudnn_version", SUSPICION_HIGH},
    {"*driver*", SUSPICION_HIGH},
    {"kernel_module", SUSPICION_HIGH},
    {"runtime_version", SUSPICION_HIGH},
    {"cublas_version", SUSPICION_HIGH},
    {"*cupti*", SUSPICION_LOW},
    {"libcu*.so version", SUSPICION_HIGH},
    {"libcudnn*", SUSPICION_HIGH},
    {"libcuda*", SUSPICION_HIGH},
    {"libcublas*", SUSPICION_HIGH},
    {"card memory", SUSPICION_HIGH},
    {"card count", SUSPICION_HIGH},
    {"card Xids", SUSPICION_HIGH},
    {"LD_*", SUSPICION_HIGH},
    {"CUDA_VISIBLE_DEVICES", SUSPICION_HIGH},
    {"jit_cache_*", SUSPICION_HIGH},
    {"card uuid", SUSPICION_LOW},
    {"card *", SUSPICION_MEDIUM},
    {"libcu*", SUSPICION_MEDIUM},
    {"libnv*", SUSPICION_MEDIUM},
    {"libnccl*", SUSPICION_MEDIUM},
    {"lib*cuda*", SUSPICION_MEDIUM},
    {"command", SUSPICION_MEDIUM},
    {"host", SUSPICION_LOW},
    {"kernel", SUSPICION_LOW},
    {"culprit_version", SUSPICION_LOW},
    {"emulator_profile", SUSPICION_LOW},
    {"*.so *", SUSPICION_LOW},
    {"*", SUSPICION_MEDIUM},
};

struct item {
    char *name, *value;
    enum side side;
};

struct survey {
    ARRAY(struct item) items;
    enum side side;
};

static bool is_listed(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

/* Takes the value over. */
static void add(struct survey *survey, const char *name, char *value)
{
    if (*value && !is_listed(name, ignored, COUNT_OF(ignored)))
        ARRAY_PUSH(&survey->items, (struct item){must_format("%s", name), value, survey->side});
    else
        free(value);
}

static void add_fact(struct survey *survey, const struct trace_fact *fact)
{
    char *end;
    int64_t number = strtoll(fact->value, &end, 10);
    bool is_cudnn = strcmp(fact->name, "cudnn_version") == 0;
    bool is_cuda =
        strcmp(fact->name, "driver_version") == 0 || strcmp(fact->name, "runtime_version") == 0;
    if (*end || number <= 0 || (!is_cudnn && !is_cuda))
        add(survey, fact->name, must_format("%s", fact->value));
    else if (is_cudnn)
        add(survey, fact->name, must_format("%s", cudnn_version_phrase(number).text));
    else
        add(survey, fact->name, must_format("CUDA %s", cuda_version_phrase(number).text));
}

static void add_card(struct survey *survey, const struct trace_device *card)
{
    add(survey, "card name", must_format("%s", card->name));
    add(survey, "card architecture", must_format("sm_%" PRId64, card->sm));
    add(survey, "card memory", must_format("%s", size_phrase((uint64_t)card->memory).text));
    add(survey, "card uuid", must_format("%s", card->uuid));
}

static void add_xids(struct survey *survey, const struct trace_fact *fact)
{
    if (fnmatch(card_key("*", CARD_XIDS).text, fact->name, 0) != 0)
        return;
    if (!*fact->value)
        add(survey, "card Xids", must_format("none"));
    const char *line = fact->value;
    for (size_t i = 0; line && *line && i < MAX_JOINED_VALUES; i++) {
        add(survey, "card Xids", must_copy(line, strcspn(line, " \n")));
        line = strchr(line, '\n');
        line += line != NULL;
    }
}

/* The first column is a file, known by its name without the version. The rest are its facts. */
static bool add_file(void *context, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    char *path = query_text(row, 0);
    const char *file = basename(path);
    const char *ending = strstr(file, ".so");
    bool is_ours = is_named(file, "libculprit-");
    for (int i = 1; !is_ours && i < sqlite3_column_count(row); i++) {
        const char *column = sqlite3_column_name(row, i);
        if (!column || is_listed(column, bookkeeping, COUNT_OF(bookkeeping)))
            continue;
        column = strcmp(column, "real_path") == 0 ? "path" : column;
        char *name = ending ? must_format("%.*s.so %s", (int)(ending - file), file, column)
                            : must_format("program %s", column);
        add(context, name, query_text(row, i));
        free(name);
    }
    free(path);
    return true;
}

static bool add_setting(void *context, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    char *name = query_text(row, 0);
    /* An empty CUDA_VISIBLE_DEVICES is not the same as none. */
    add(context, name, sqlite3_column_bytes(row, 1) ? query_text(row, 1) : must_format("(empty)"));
    free(name);
    return true;
}

static const struct table {
    const char *name, *sql;
    row_reader read;
} tables[] = {
    {"libraries", "SELECT path, * FROM libraries WHERE loaded", add_file},
    {"files", "SELECT path, * FROM files WHERE place IS NULL", add_file},
    {"searches", "SELECT name, coalesce(rule, 'nothing') AS found_by FROM searches", add_file},
    {"unresolved", "SELECT 'unresolved symbols', symbol FROM unresolved", add_setting},
    {"settings", "SELECT name, value FROM settings", add_setting},
};

static bool add_tables(struct survey *survey, const struct trace *trace, struct error *error)
{
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
        if (query_has_table(trace, table->name) &&
            !query_each(trace, table->sql, 0, table->read, survey, error))
            return false;
    }
    return true;
}

static bool add_trace(struct survey *survey, const struct trace *trace, struct error *error)
{
    ARRAY_EACH(fact, &trace->meta) {
        add_fact(survey, fact);
        add_xids(survey, fact);
    }
    ARRAY_EACH(process, &trace->processes) {
        add(survey, "program", must_format("%s", process->program));
        add(survey, "card count", must_format("%zu", process->devices.count));
        ARRAY_EACH(fact, &process->facts)
            add_fact(survey, fact);
        ARRAY_EACH(card, &process->devices)
            add_card(survey, card);
    }
    return add_tables(survey, trace, error);
}

static int compare_items(const void *left, const void *right)
{
    const struct item *a = left;
    const struct item *b = right;
    int order = strcmp(a->name, b->name);
    order = order ? order : (int)a->side - (int)b->side;
    return order ? order : strcmp(a->value, b->value);
}

static struct contrast weighed(struct contrast contrast)
{
    while (fnmatch(weights[contrast.precedence].pattern, contrast.name, 0) != 0 &&
           contrast.precedence + 1 < COUNT_OF(weights))
        contrast.precedence++;
    contrast.suspicion = weights[contrast.precedence].suspicion;
    /* A run that ends early has not got to everything. */
    if (!contrast.values[FAILING] && contrast.suspicion < SUSPICION_LOW)
        contrast.suspicion++;
    return contrast;
}

/* Takes the items with one name, and gives the first with another. */
static const struct item *take_name(const struct item *first, const struct item *end,
                                    contrasts *list)
{
    ARRAY(const char *) values[SIDES] = {0};
    const struct item *item = first;
    for (; item < end && strcmp(item->name, first->name) == 0; item++) {
        if (item == first || compare_items(item, item - 1) != 0)
            ARRAY_PUSH(&values[item->side], item->value);
    }
    bool differs = values[WORKING].count != values[FAILING].count;
    for (size_t i = 0; !differs && i < values[WORKING].count; i++)
        differs = strcmp(values[WORKING].items[i], values[FAILING].items[i]) != 0;
    struct contrast contrast = {0};
    for (enum side side = 0; side < SIDES; side++) {
        for (size_t i = 0; differs && i < values[side].count && i <= MAX_JOINED_VALUES; i++) {
            char *before = contrast.values[side];
            contrast.values[side] =
                must_format("%s%s%s", i ? before : "", i ? ", " : "",
                            i < MAX_JOINED_VALUES ? values[side].items[i] : "...");
            free(before);
        }
        ARRAY_FREE(&values[side]);
    }
    if (differs) {
        contrast.name = must_format("%s", first->name);
        ARRAY_PUSH(list, weighed(contrast));
    }
    return item;
}

static int compare_suspicions(const void *left, const void *right)
{
    const struct contrast *a = left;
    const struct contrast *b = right;
    if (a->suspicion != b->suspicion)
        return (int)a->suspicion - (int)b->suspicion;
    if (a->precedence != b->precedence)
        return a->precedence < b->precedence ? -1 : 1;
    return strcmp(a->name, b->name);
}

bool compare_environments(const struct trace *const traces[SIDES], contrasts *list,
                          struct error *error)
{
    struct survey survey = {0};
    bool ok = true;
    for (; ok && survey.side < SIDES; survey.side++)
        ok = add_trace(&survey, traces[survey.side], error);
    if (ok && survey.items.count) {
        const struct item *end = survey.items.items + survey.items.count;
        qsort(survey.items.items, survey.items.count, sizeof *end, compare_items);
        for (const struct item *item = survey.items.items; item < end;)
            item = take_name(item, end, list);
    }
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_suspicions);
    ARRAY_EACH(item, &survey.items) {
        free(item->name);
        free(item->value);
    }
    ARRAY_FREE(&survey.items);
    return ok;
}

void contrasts_free(contrasts *list)
{
    ARRAY_EACH(contrast, list) {
        free(contrast->name);
        free(contrast->values[WORKING]);
        free(contrast->values[FAILING]);
    }
    ARRAY_FREE(list);
}

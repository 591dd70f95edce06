/*
 * Keeps each run's result in an SQLite file as soon as it is known, so that a bisection goes on
 * after an interrupt, a reboot or a move. Nothing that the file names is ever loaded or run.
 */
#include <inttypes.h>
#include <sqlite3.h>
#include <unistd.h>
#include <xxhash.h>

#include "replayer/bisect/parts.h"
#include "schema/query.h"

#define APPLICATION_ID "1129075028" /* "CLST" */

enum {
    BUSY_MS = 10000,
    MAX_VERSIONS = 4096,
    /* The `list` of a detail; an answer's is its kind. */
    LIST_FILES = -1,
    LIST_UNCHECKED = -2,
};

static const char schema[] =
    "BEGIN; PRAGMA application_id = " APPLICATION_ID ";"
    "CREATE TABLE IF NOT EXISTS runs (id INTEGER PRIMARY KEY, setting TEXT, key TEXT, folder TEXT,"
    " name TEXT, position INTEGER, standing INTEGER, tries INTEGER, faults INTEGER,"
    " planned INTEGER, process INTEGER, call INTEGER, kind TEXT, reason TEXT, machine TEXT,"
    " untried TEXT);"
    "CREATE TABLE IF NOT EXISTS details (run INTEGER, list INTEGER, process INTEGER, call INTEGER,"
    " text TEXT, build_id TEXT); COMMIT";

struct state {
    sqlite3 *database; /* NULL until there is something to keep */
    char *path;
    char *setting; /* the trace, and the options that a result depends on */
    bool is_given_up;
};

/* Each letter of `types` binds one argument: t a text, i an int64_t. NULL on failure. */
static sqlite3_stmt *prepare(struct state *state, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(state->database, sql, -1, &statement, NULL);
    va_list values;
    va_start(values, types);
    for (int i = 0; statement && types[i]; i++) {
        if (types[i] == 't')
            sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
    }
    va_end(values);
    return statement;
}

static bool execute(sqlite3_stmt *statement)
{
    bool ok = statement && sqlite3_step(statement) == SQLITE_DONE;
    sqlite3_finalize(statement);
    return ok;
}

static bool has_row(sqlite3_stmt *statement)
{
    bool found = statement && sqlite3_step(statement) == SQLITE_ROW;
    sqlite3_finalize(statement);
    return found;
}

/* A state that the user did not ask for is not worth failing over. */
static bool give_up(struct bisector *bisector, const char *why)
{
    struct state *state = bisector->state;
    fail(bisector->error, "cannot keep the bisection's state in %s: %s", state->path, why);
    if (!bisector->options->state)
        bisector_tell(bisector, "%s; --state names another file", bisector->error->text);
    sqlite3_close(state->database);
    state->database = NULL;
    state->is_given_up = true;
    return !bisector->options->state;
}

static bool connect_to_file(struct bisector *bisector)
{
    struct state *state = bisector->state;
    /* Never a name that SQLite would take for a URI or for a database in memory. */
    char *name = must_format("%s%s", state->path[0] == '/' ? "" : "./", state->path);
    int status = sqlite3_open(name, &state->database);
    free(name);
    if (status)
        return give_up(bisector, sqlite3_errmsg(state->database));
    sqlite3_busy_timeout(state->database, BUSY_MS);
    sqlite3_db_config(state->database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(state->database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    if (!has_row(prepare(state,
                         "SELECT 1 FROM pragma_application_id, pragma_page_count"
                         " WHERE application_id = " APPLICATION_ID " OR page_count = 0",
                         "")))
        return give_up(bisector, "it is another kind of file");
    return sqlite3_exec(state->database, schema, NULL, NULL, NULL) == SQLITE_OK ||
           give_up(bisector, sqlite3_errmsg(state->database));
}

static char *text_or_null(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NULL : query_text(row, column);
}

static void read_details(struct state *state, int64_t run, struct trial *trial)
{
    sqlite3_stmt *row = prepare(
        state, "SELECT list, process, call, text, build_id FROM details WHERE run = ?", "i", run);
    while (row && sqlite3_step(row) == SQLITE_ROW) {
        int list = sqlite3_column_int(row, 0);
        if (list == LIST_FILES)
            ARRAY_PUSH(&trial->files, (struct loaded_file){query_text(row, 3), query_text(row, 4)});
        else if (list == LIST_UNCHECKED)
            ARRAY_PUSH(&trial->unchecked, query_text(row, 3));
        else if (list >= 0 && list < ANSWER_END)
            ARRAY_PUSH(&trial->answers,
                       (struct answer){sqlite3_column_int64(row, 1),
                                       (uint64_t)sqlite3_column_int64(row, 2),
                                       (enum answer_kind)list, query_text(row, 3)});
    }
    sqlite3_finalize(row);
    answers_sort(trial);
}

static struct version read_version(struct state *state, sqlite3_stmt *row)
{
    struct version version = {
        .key = query_text(row, 1),
        .folder = query_text(row, 2),
        .name = query_text(row, 3),
        .order = sqlite3_column_int64(row, 4),
        .is_resumed = true,
        .tries = (unsigned)sqlite3_column_int(row, 6),
        .faults = (unsigned)sqlite3_column_int(row, 7),
        .is_planned = sqlite3_column_int(row, 8),
        .trial = {.standing = (enum standing)sqlite3_column_int(row, 5),
                  .process = sqlite3_column_int64(row, 9),
                  .call = (uint64_t)sqlite3_column_int64(row, 10),
                  .kind = text_or_null(row, 11),
                  .reason = text_or_null(row, 12),
                  .machine = text_or_null(row, 13),
                  .untried = text_or_null(row, 14)},
    };
    read_details(state, sqlite3_column_int64(row, 0), &version.trial);
    return version;
}

/* The version that a run was of: by its folder too, or else by its key alone, as after a move. */
static struct version *owner_of(struct bisection *result, const struct version *kept)
{
    struct version *owner = NULL;
    ARRAY_EACH(version, &result->versions) {
        if (!version->key || strcmp(version->key, kept->key) != 0)
            continue;
        if (strcmp(version->folder, kept->folder) == 0)
            return version;
        owner = owner ? owner : version;
    }
    return owner;
}

static void resume(struct bisector *bisector, struct version kept)
{
    struct bisection *result = bisector->result;
    struct version *owner = owner_of(result, &kept);
    if (!owner && bisector->options->state && result->versions.count < MAX_VERSIONS) {
        ARRAY_PUSH(&result->versions, kept);
        return;
    }
    if (owner && !owner->is_resumed) {
        trial_free(&owner->trial);
        owner->trial = kept.trial;
        owner->tries = kept.tries;
        owner->faults = kept.faults;
        owner->is_planned = kept.is_planned;
        owner->is_resumed = true;
        kept.trial = (struct trial){0};
    }
    version_free(&kept);
}

static char *setting_of(const struct bisector *bisector)
{
    const struct bisect_options *options = bisector->options;
    return must_format("trace %016" PRIx64 ", %s on the %s, timeout %u, card %016" PRIx64
                       ", cuDNN %016" PRIx64 ", driver %016" PRIx64,
                       file_digest(bisector->trace->path),
                       options->axis == AXIS_CUDNN ? "cuDNN" : "drivers",
                       bisector->result->on_gpu ? "GPU" : "CPU", options->timeout_seconds,
                       (uint64_t)XXH3_64bits(bisector->card, strlen(bisector->card)),
                       file_digest(bisector->request.cudnn), file_digest(bisector->request.driver));
}

bool state_open(struct bisector *bisector)
{
    const char *named = bisector->options->state;
    struct state *state = bisector->state = must_alloc(1, sizeof *state);
    state->path =
        named ? must_format("%s", named) : must_format("%s.bisect", bisector->trace->path);
    state->setting = setting_of(bisector);
    if (!named && access(state->path, F_OK) != 0)
        return true;
    if (!connect_to_file(bisector) || !state->database)
        return !named;
    sqlite3_stmt *row =
        prepare(state,
                "SELECT id, key, folder, name, position, standing, tries, faults, planned, process,"
                " call, kind, reason, machine, untried FROM runs"
                " WHERE setting = ? AND standing BETWEEN ? AND ?"
                " AND faults BETWEEN 0 AND tries ORDER BY id DESC",
                "tii", state->setting, (int64_t)STANDING_GOOD, (int64_t)STANDING_LACKING);
    size_t count = 0;
    for (; row && count < MAX_VERSIONS && sqlite3_step(row) == SQLITE_ROW; count++)
        resume(bisector, read_version(state, row));
    sqlite3_finalize(row);
    if (count)
        bisector_tell(bisector, "going on from %s", state->path);
    else if (has_row(prepare(state, "SELECT 1 FROM runs", "")))
        bisector_note(bisector,
                      "The runs in %s are of another trace or other options, and were not used.",
                      state->path);
    return true;
}

/* A NULL key stands for every version of this bisection. */
static bool forget(struct state *state, const char *key, const char *folder)
{
    return execute(prepare(
               state,
               "DELETE FROM runs WHERE setting = ?1 AND (?2 IS NULL OR key = ?2 AND folder = ?3)",
               "ttt", state->setting, key, folder)) &&
           execute(
               prepare(state, "DELETE FROM details WHERE run NOT IN (SELECT id FROM runs)", ""));
}

static bool write_detail(struct state *state, int64_t run, int64_t list, struct answer detail,
                         const char *build_id)
{
    return execute(prepare(state, "INSERT INTO details VALUES (?, ?, ?, ?, ?, ?)", "iiiitt", run,
                           list, detail.process, (int64_t)detail.call, detail.text, build_id));
}

static bool write_version(struct state *state, const struct version *version)
{
    const struct trial *trial = &version->trial;
    bool ok = execute(prepare(
        state, "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        "ttttiiiiiiitttt", state->setting, version->key, version->folder, version->name,
        version->order, (int64_t)trial->standing, (int64_t)version->tries, (int64_t)version->faults,
        (int64_t)version->is_planned, trial->process, (int64_t)trial->call, trial->kind,
        trial->reason, trial->machine, trial->untried));
    int64_t run = sqlite3_last_insert_rowid(state->database);
    ARRAY_EACH(answer, &trial->answers)
        ok = ok && write_detail(state, run, answer->kind, *answer, NULL);
    ARRAY_EACH(file, &trial->files)
        ok = ok && write_detail(state, run, LIST_FILES, (struct answer){.text = file->path},
                                file->build_id);
    ARRAY_EACH(text, &trial->unchecked)
        ok = ok && write_detail(state, run, LIST_UNCHECKED, (struct answer){.text = *text}, NULL);
    return ok;
}

bool state_save(struct bisector *bisector, const struct version *version)
{
    struct state *state = bisector->state;
    /* What would not load here may load tomorrow, or elsewhere. */
    if (state->is_given_up || version->trial.standing >= STANDING_UNUSABLE)
        return true;
    if (!state->database && (!connect_to_file(bisector) || !state->database))
        return !bisector->options->state;
    return (execute(prepare(state, "BEGIN IMMEDIATE", "")) &&
            forget(state, version->key, version->folder) && write_version(state, version) &&
            execute(prepare(state, "COMMIT", ""))) ||
           give_up(bisector, sqlite3_errmsg(state->database));
}

void state_close(struct bisector *bisector, bool is_finished)
{
    struct state *state = bisector->state;
    if (!state)
        return;
    bool is_spent = state->database && is_finished && !bisector->options->state;
    /* Another bisection of the trace may be waiting in the same file. */
    if (is_spent && forget(state, NULL, NULL) && !has_row(prepare(state, "SELECT 1 FROM runs", "")))
        unlink(state->path);
    if (state->database && !is_spent)
        bisector->result->state_path = must_format("%s", state->path);
    sqlite3_close(state->database);
    free(state->path);
    free(state->setting);
    free(state);
}

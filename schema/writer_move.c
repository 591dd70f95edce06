/* Carries a trace over to another file, row by row, with what has not been committed. */
#include "base/text.h"
#include "schema/writer_state.h"

static bool execute(sqlite3 *database, const char *sql)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static bool copy_rows(sqlite3 *from, sqlite3 *to, const char *table)
{
    sqlite3_stmt *reading = NULL;
    sqlite3_stmt *writing = NULL;
    struct text select = {0};
    struct text insert = {0};
    text_add(&select, "SELECT * FROM %s", table);
    bool ok = sqlite3_prepare_v2(from, select.characters, -1, &reading, NULL) == SQLITE_OK;
    int columns = sqlite3_column_count(reading);
    text_add(&insert, "INSERT INTO %s VALUES (?", table);
    for (int i = 1; i < columns; i++)
        text_add(&insert, ", ?");
    text_add(&insert, ")");
    ok = ok && sqlite3_prepare_v2(to, insert.characters, -1, &writing, NULL) == SQLITE_OK;
    int step = SQLITE_DONE;
    while (ok && (step = sqlite3_step(reading)) == SQLITE_ROW) {
        for (int i = 0; i < columns; i++)
            sqlite3_bind_value(writing, i + 1, sqlite3_column_value(reading, i));
        ok = sqlite3_step(writing) == SQLITE_DONE;
        sqlite3_reset(writing);
    }
    sqlite3_finalize(reading);
    sqlite3_finalize(writing);
    return ok && step == SQLITE_DONE;
}

static bool copy_all(sqlite3 *from, sqlite3 *to)
{
    sqlite3_stmt *parts = NULL;
    bool ok = sqlite3_prepare_v2(from,
                                 "SELECT sql, name, type = 'table' FROM sqlite_master"
                                 " WHERE sql NOT NULL ORDER BY rowid",
                                 -1, &parts, NULL) == SQLITE_OK;
    while (ok && sqlite3_step(parts) == SQLITE_ROW)
        ok = execute(to, (const char *)sqlite3_column_text(parts, 0)) &&
             (!sqlite3_column_int(parts, 2) ||
              copy_rows(from, to, (const char *)sqlite3_column_text(parts, 1)));
    ok &= sqlite3_finalize(parts) == SQLITE_OK;
    return ok && execute(to, "COMMIT; BEGIN");
}

bool writer_move(struct writer *writer, const char *path, struct error *error)
{
    sqlite3 *database = NULL;
    if (writer->failed) {
        *error = writer->error;
        return false;
    }
    if (!writer_connect(path, &database) || !copy_all(writer->database, database)) {
        fail(error, "%s", sqlite3_errmsg(sqlite3_errcode(database) ? database : writer->database));
        sqlite3_close(database);
        return false;
    }
    writer_disconnect(writer);
    writer->database = database;
    writer->pending_bytes = 0;
    writer_apply_cap(writer);
    return true;
}

void writer_start_afresh(struct writer *writer)
{
    writer_run(writer,
               "DELETE FROM meta WHERE name IN ('attached', 'detached', 'sealed', 'calls_only')",
               "");
    writer_run(writer, "DELETE FROM failures", "");
    writer_run(writer, "DELETE FROM suspects", "");
    writer_run(writer, "DELETE FROM unresolved", "");
    writer_set_number(writer, "complete", 0);
    writer->failed |= !writer_move(writer, NULL, &writer->error);
}

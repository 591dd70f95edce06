/* The text of repro.c. */
#include <errno.h>
#include <inttypes.h>

#include "replayer/reproducer/program.h"
#include "schema/graphs.h"

enum {
    COLUMNS = 100,
    /* A compiler's time grows faster than a function's length. */
    STATEMENTS_PER_FUNCTION = 200,
};

#define INDENT "    "
#define CONTINUATION INDENT "      "

struct expression expression_of(const char *format, ...)
{
    struct expression expression;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(expression.text, sizeof expression.text, format, arguments);
    va_end(arguments);
    return expression;
}

static void note_write_error(struct program *program)
{
    program->write_error = program->write_error ? program->write_error : errno ? errno : EIO;
    program->device.replay->stopped = true;
}

FILE *program_create_file(struct program *program, const char *name)
{
    char *path = must_format("%s/%s", program->folder, name);
    FILE *file = fopen(path, "we");
    if (!file)
        note_write_error(program);
    free(path);
    return file;
}

void program_close_file(struct program *program, FILE *file)
{
    if (file && (ferror(file) | fclose(file)))
        note_write_error(program);
}

/* A backslash or a trigraph could join two lines, and so make the end of a comment. */
static bool is_plain(const char *text, size_t at)
{
    char before = at ? text[at - 1] : ' ';
    char here = text[at];
    return here >= ' ' && here <= '~' && here != '\\' && !(before == '*' && here == '/') &&
           !(before == '/' && here == '*') && !(before == '?' && here == '?');
}

void write_prose(FILE *file, const char *lead, const char *text)
{
    size_t column = (size_t)fprintf(file, "%s", lead);
    for (size_t at = 0; text[at]; at++) {
        if (text[at] == ' ' && column + strcspn(text + at + 1, " ") >= COLUMNS - strlen(" */")) {
            fputc('\n', file);
            /* A list's mark or a comment's opening is not repeated. */
            for (column = 0; lead[column]; column++)
                fputc(lead[column] == '*' ? '*' : ' ', file);
        } else {
            column +=
                (size_t)fprintf(file, is_plain(text, at) ? "%c" : "\\x%02x", (uint8_t)text[at]);
        }
    }
}

void source_declare(struct program *program, const char *format, ...)
{
    FORMAT_INTO(text, format);
    fprintf(program->source, "static %s;\n", text);
    free(text);
}

static FILE *body_of(struct program *program)
{
    if (!program->body)
        program->body = open_memstream(&program->body_text, &program->body_size);
    if (!program->body)
        abort();
    return program->body;
}

static void end_function(struct program *program)
{
    if (!program->body)
        return;
    program_close_file(program, program->body);
    fprintf(program->source, "\nstatic void part_%zu(void)\n{\n", ++program->functions);
    fwrite(program->body_text, 1, program->body_size, program->source);
    fputs("}\n\n", program->source);
    if (ferror(program->source))
        note_write_error(program);
    free(program->body_text);
    program->body = NULL;
    program->statements = 0;
}

void source_comment(struct program *program, const char *format, ...)
{
    FORMAT_INTO(text, format);
    write_prose(body_of(program), INDENT "/* ", text);
    fputs(" */\n", program->body);
    free(text);
}

void source_line(struct program *program, const char *format, ...)
{
    FORMAT_INTO(text, format);
    fprintf(body_of(program), INDENT "%s\n", text);
    free(text);
}

static bool is_cause(const struct program *program, const struct call *call)
{
    return program->cause && program->cause->call == call->number;
}

static uint64_t node_of(const struct finding *finding)
{
    const struct figure *node = finding_find_figure(finding, "node_call");
    return node ? (uint64_t)node->values[0] : 0;
}

static bool is_noticer(const struct program *program, const struct call *call)
{
    return program->device.replay->failure.noticed_by == call->number;
}

void source_introduce(struct program *program, const struct call *call)
{
    uint64_t node = graph_node_number(call);
    if (program->last_commented == call->number && program->last_node == node)
        return;
    program->last_commented = call->number;
    program->last_node = node;
    struct phrase place = call_place_phrase(call->trace, call->process, node ? node : call->number);
    char *kernel = kernel_of(call);
    if (is_cause(program, call) && node == node_of(program->cause))
        source_comment(program, "THE CAUSE (%s): %s", program->cause->kind,
                       program->cause->summary);
    if (node)
        source_comment(program, "The graph's node from %s%s",
                       call_phrase(call->trace, call->process, node).text, place.text);
    else if (kernel || place.text[0])
        source_comment(program, "%s%s", kernel ? kernel : call_name(call), place.text);
    if (call_failed(call))
        source_comment(program, "In the job, %s returned %s.", call_name(call),
                       call_status(call).text);
    else if (!call->returned)
        source_comment(program, "In the job, %s never returned.", call_name(call));
    free(kernel);
}

void statement_begin(struct program *program, const struct call *call)
{
    bool is_tolerated = call && call_failed(call) && !map_get(&program->guilty, call->number) &&
                        !is_noticer(program, call);
    program->has_cause |= call && is_cause(program, call);
    program->has_noticer |= call && is_noticer(program, call);
    program->statement = (struct text){0};
    text_add(&program->statement, INDENT "%s(%" PRIu64 ", ", is_tolerated ? "MAY_FAIL" : "CHECK",
             call ? call->number : program->last_commented);
}

void statement_break(struct program *program)
{
    struct text *line = &program->statement;
    int length = (int)line->length - (line->characters[line->length - 1] == ' ');
    fprintf(body_of(program), "%.*s\n", length, line->characters);
    line->length = 0;
    text_add(line, CONTINUATION);
}

static void add_piece(struct program *program, const char *piece)
{
    struct text *line = &program->statement;
    if (line->length + strlen(piece) > COLUMNS - strlen("));") &&
        line->characters[line->length - 1] == ' ')
        statement_break(program);
    text_add(line, "%s", piece);
}

void statement_add(struct program *program, const char *format, ...)
{
    FORMAT_INTO(text, format);
    add_piece(program, text);
    free(text);
}

void statement_add_string(struct program *program, const char *bytes, size_t size)
{
    size_t at = 0;
    do {
        struct text piece = {0};
        for (; at < size && piece.length < COLUMNS - sizeof CONTINUATION - sizeof "\"\\000\"));";
             at++) {
            uint8_t byte = (uint8_t)bytes[at];
            if (byte < ' ' || byte > '~')
                text_add(&piece, "\\%03o", byte);
            else
                text_add(&piece, strchr("\"\\?", byte) ? "\\%c" : "%c", byte);
        }
        statement_add(program, "\"%s\"%s", piece.characters, at < size ? " " : "");
    } while (at < size);
}

void statement_end(struct program *program)
{
    fprintf(body_of(program), "%s);\n", program->statement.characters);
    if (++program->statements >= STATEMENTS_PER_FUNCTION)
        end_function(program);
}

void statement(struct program *program, const struct call *call, const char *format, ...)
{
    FORMAT_INTO(text, format);
    statement_begin(program, call);
    for (char *piece = text; *piece;) {
        char *comma = strstr(piece, ", ");
        size_t size = comma ? (size_t)(comma + strlen(", ") - piece) : strlen(piece);
        statement_add(program, "%.*s", (int)size, piece);
        piece += size;
    }
    statement_end(program);
    free(text);
}

void source_omit(struct program *program, const struct call *call, const char *format, ...)
{
    FORMAT_INTO(text, format);
    report_unchecked(program->device.replay->report, call, "%s", text);
    source_comment(program, "Left out of call %" PRIu64 " (%s): %s.", call->number, call_name(call),
                   text);
    program->has_lost_track = true;
    free(text);
}

void source_write_main(struct program *program)
{
    end_function(program);
    fputs("int main(void)\n{\n", program->source);
    for (size_t i = 1; i <= program->functions; i++)
        fprintf(program->source, INDENT "part_%zu();\n", i);
    fputs(INDENT "return finish();\n}\n", program->source);
}

/* Reads cuDNN's API log. Each line is known by what it says, whatever stands before that. */
#include <ctype.h>
#include <time.h>

#include "base/prefix.h"
#include "importer/calls.h"
#include "importer/formats.h"

enum {
    MAX_NAME = 96,
    MAX_WRAPPED = 2048,
    NARROWEST_TERMINAL = 80,
    MAX_PIECES = 6, /* of one wrapped line */
};

enum stage {
    BETWEEN_ENTRIES,
    IN_BODY,
    IN_FOOTER,
    HEADLESS, /* in an entry whose start is missing */
};

struct speaker {
    enum stage stage;
    struct entry *entry;
    struct traceback traceback;
    bool has_traceback, has_gap;
    /* What could not be read, and may be the start of a line that was wrapped. */
    char held[MAX_WRAPPED];
    size_t held_length, held_pieces;
    uint64_t held_line;
    size_t wrap_width;   /* the length of a line that was wrapped; 0 before one is seen */
    size_t reason_width; /* the length of the line before, if that ended with a reason */
};

struct api_log {
    struct speaker speakers[MAX_SPEAKERS];
};

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " ");
}

/* The text after `word`, and after blanks on both sides; NULL if it is not next. Takes NULL. */
static const char *after(const char *at, const char *word)
{
    if (!at)
        return NULL;
    at = skip_blanks(at);
    return has_prefix(at, word) ? skip_blanks(at + strlen(word)) : NULL;
}

static size_t name_length(const char *at)
{
    size_t length = 0;
    while (length < MAX_NAME && (isalnum((unsigned char)at[length]) || at[length] == '_'))
        length++;
    return length;
}

static void close_entry(struct speaker *speaker, struct output *output)
{
    struct entry *entry = speaker->entry;
    if (speaker->stage == IN_BODY) {
        output_gap(output, entry->line, "the entry of %s is cut off, so what it lacks is unknown",
                   entry->fields[0].name);
        entry->lacks_end = !speaker->has_gap;
        entry_mark_gap(entry);
    }
    if (speaker->has_traceback)
        calls_take_traceback(output, entry, &speaker->traceback);
    else if (speaker->stage == IN_BODY || speaker->stage == IN_FOOTER)
        calls_take_entry(output, entry);
    speaker->stage = BETWEEN_ENTRIES;
    speaker->has_traceback = speaker->has_gap = false;
}

static void open_entry(struct speaker *speaker, struct output *output, struct span function,
                       uint64_t line)
{
    close_entry(speaker, output);
    if (!speaker->entry)
        speaker->entry = must_alloc(1, sizeof *speaker->entry);
    entry_start(speaker->entry, function, line);
    speaker->traceback.status[0] = speaker->traceback.reasons.characters[0] = '\0';
    speaker->traceback.reasons.length = 0;
    speaker->stage = function.length ? IN_BODY : HEADLESS;
}

static void expect_body(struct speaker *speaker, struct output *output, uint64_t line)
{
    if (speaker->stage == IN_BODY || speaker->stage == HEADLESS)
        return;
    open_entry(speaker, output, span_of(""), line);
    output_gap(output, line, "the start of this entry is missing, so its call is unknown");
}

/* A line that parses. `start` is where its prefixes end. */
struct reading {
    void (*take)(struct speaker *speaker, struct output *output, const struct reading *reading);
    const char *start;
    uint64_t line;
    struct span name, type, value;
    int64_t numbers[2];
};

static void take_header(struct speaker *speaker, struct output *output,
                        const struct reading *reading)
{
    output_name_format(output, "cuDNN's API log");
    open_entry(speaker, output, reading->name, reading->line);
    speaker->entry->version = reading->numbers[0];
    /* Its lines may all be lost, but an error's entry is never a call. */
    speaker->has_traceback = reading->numbers[1];
}

static bool read_header(struct line line, struct reading *reading)
{
    const char *start = strstr(line.text, "DNN (v");
    if (!start || start - line.text < 2)
        return false;
    const char *at = strchr(start, ')');
    at = after(at ? at + 1 : NULL, "function");
    if (!at || !name_length(at) || !after(after(at + name_length(at), "()"), "called:"))
        return false;
    reading->start = start - 2;
    reading->name = (struct span){at, name_length(at)};
    reading->numbers[0] = strtoll(start + strlen("DNN (v"), NULL, 10);
    reading->numbers[1] = start - line.text >= 5 && start[-4] == '!' && strchr("EW", start[-5]);
    reading->take = take_header;
    return true;
}

static void take_field(struct speaker *speaker, struct output *output,
                       const struct reading *reading)
{
    expect_body(speaker, output, reading->line);
    /* One with no name only says whether the descriptor above it is finalized. */
    if (speaker->stage != IN_BODY || !reading->name.length ||
        entry_add(speaker->entry, (unsigned)reading->numbers[0], reading->name, reading->type,
                  reading->value) ||
        speaker->has_gap)
        return;
    output_gap(output, reading->line, "the entry is too long, so its end is left out");
    speaker->has_gap = true;
}

/* After "NAME: type=" or "NAME: location=". */
static bool read_type_and_value(const char *at, struct reading *reading)
{
    reading->type = (struct span){at, strcspn(at, ":;")};
    at += reading->type.length;
    if (*at == ':')
        return true;
    const char *key = after(at, ";");
    const char *value = key ? after(key + name_length(key), "=") : NULL;
    if (!value || !strchr(value, ';'))
        return false;
    reading->value = (struct span){value, strcspn(value, ";")};
    while (reading->value.length && value[reading->value.length - 1] == ' ')
        reading->value.length--;
    return true;
}

static bool read_field(struct line line, struct reading *reading)
{
    const char *colon = strchr(line.text, ':');
    const char *rest = NULL;
    while (colon && !(rest = after(colon + 1, "type=")) && !(rest = after(colon + 1, "location=")))
        colon = strchr(colon + 1, ':');
    if (!colon || !read_type_and_value(rest, reading))
        return false;
    const char *start = colon;
    while (start > line.text && (isalnum((unsigned char)start[-1]) || strchr("_[]=-", start[-1])))
        start--;
    reading->name = (struct span){start, (size_t)(colon - start)};
    for (reading->start = start; start > line.text && start[-1] == ' '; start--)
        reading->numbers[0]++;
    reading->take = take_field;
    return true;
}

static void take_time(struct speaker *speaker, struct output *output, const struct reading *reading)
{
    (void)output;
    if (speaker->stage != IN_BODY)
        return;
    speaker->entry->microseconds = reading->numbers[0];
    speaker->stage = IN_FOOTER;
}

static bool read_time(struct line line, struct reading *reading)
{
    static const char pattern[] = "0000-00-00T00:00:00.000000";
    const char *start = strstr(line.text, "Time:");
    const char *at = after(start, "Time:");
    int parts[7] = {0};
    if (!at)
        return false;
    for (size_t i = 0, part = 0; pattern[i]; i++) {
        if (pattern[i] == '0' ? !isdigit((unsigned char)at[i]) : at[i] != pattern[i])
            return false;
        if (pattern[i] == '0')
            parts[part] = parts[part] * 10 + at[i] - '0';
        else
            part++;
    }
    struct tm time = {.tm_year = parts[0] - 1900,
                      .tm_mon = parts[1] - 1,
                      .tm_mday = parts[2],
                      .tm_hour = parts[3],
                      .tm_min = parts[4],
                      .tm_sec = parts[5]};
    *reading = (struct reading){take_time, start, line.number,
                                .numbers = {(int64_t)timegm(&time) * 1000000 + parts[6]}};
    return true;
}

static void take_footer(struct speaker *speaker, struct output *output,
                        const struct reading *reading)
{
    if (speaker->stage == BETWEEN_ENTRIES)
        return;
    speaker->entry->pid = reading->numbers[0];
    speaker->entry->thread = reading->numbers[1];
    close_entry(speaker, output);
}

static const char *read_setting(const char *at, const char *name, int64_t *number)
{
    char *end;
    at = after(at, name);
    if (!at || (*at != '=' && *at != ':'))
        return NULL;
    *number = strtoll(at + 1, &end, 10);
    return end > at + 1 ? after(end, ";") : NULL;
}

static bool read_footer(struct line line, struct reading *reading)
{
    reading->start = strstr(line.text, "Process");
    reading->take = take_footer;
    return read_setting(read_setting(reading->start, "Process", &reading->numbers[0]), "Thread",
                        &reading->numbers[1]);
}

static void take_error(struct speaker *speaker, struct output *output,
                       const struct reading *reading)
{
    struct traceback *traceback = &speaker->traceback;
    struct text reason = {0};
    expect_body(speaker, output, reading->line);
    output_name_format(output, "cuDNN's API log");
    speaker->has_traceback = true;
    if (!reading->name.length)
        return;
    snprintf(traceback->status, sizeof traceback->status, "%.*s", (int)reading->name.length,
             reading->name.at);
    text_add(&reason, "%s", reading->value.at);
    if (!strstr(traceback->reasons.characters, reason.characters))
        text_add(&traceback->reasons, "%s%s", traceback->reasons.length ? "; then " : "",
                 reason.characters);
}

/* A warning has no name. */
static bool read_error(struct line line, struct reading *reading)
{
    const char *status = strstr(line.text, "CUDNN_STATUS_");
    const char *reason = status ? after(after(status + name_length(status), ";"), "Reason:") : NULL;
    if (!reason)
        return false;
    bool is_error = memmem(line.text, (size_t)(status - line.text), "Error:", strlen("Error:")) &&
                    !after(status, "CUDNN_STATUS_SUCCESS");
    *reading = (struct reading){take_error, status, line.number,
                                .name = {status, is_error ? name_length(status) : 0},
                                .value = span_of(reason)};
    return true;
}

static bool read_line(struct line line, struct reading *reading)
{
    static bool (*const readers[])(struct line, struct reading *) = {
        read_field, read_header, read_time, read_footer, read_error};
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        *reading = (struct reading){.line = line.number};
        if (readers[i](line, reading))
            return true;
    }
    return false;
}

/* What was held is no wrapped line, so it is other output, or a line that was damaged. */
static void drop_held(struct speaker *speaker, struct output *output)
{
    const char *text = speaker->held;
    if (speaker->held_length && speaker->stage == IN_BODY && !speaker->has_traceback &&
        (strstr(text, "i! ") || strstr(text, "type=") || strstr(text, "val=") ||
         strstr(text, "addr="))) {
        output_gap(output, speaker->held_line,
                   "this line of %s is damaged, so its value is unknown",
                   speaker->entry->fields[0].name);
        entry_mark_gap(speaker->entry);
        speaker->has_gap = true;
    }
    speaker->held_length = 0;
}

static bool rejoin(struct speaker *speaker, struct output *output, struct line line,
                   struct reading *reading)
{
    if (speaker->held_length + line.length >= MAX_WRAPPED || speaker->held_pieces == MAX_PIECES ||
        strstr(line.text, "! "))
        drop_held(speaker, output);
    if (line.length >= MAX_WRAPPED)
        return false;
    bool is_first = !speaker->held_length;
    if (is_first)
        speaker->held_line = line.number;
    size_t width = is_first ? 0 : speaker->held_length / speaker->held_pieces;
    memcpy(speaker->held + speaker->held_length, line.text, line.length + 1);
    speaker->held_length += line.length;
    speaker->held_pieces = is_first ? 1 : speaker->held_pieces + 1;
    if (is_first ||
        !read_line((struct line){speaker->held, speaker->held_length, speaker->held_line}, reading))
        return false;
    speaker->held_length = 0;
    speaker->wrap_width = width;
    return true;
}

/* A reason has no mark at its end, so only the width of other wrapped lines tells if it goes on. */
static bool continue_reason(struct speaker *speaker, struct output *output, struct line line,
                            size_t width_before)
{
    if (!width_before || !line.length || strstr(line.text, "! Time:") || strstr(line.text, "e! "))
        return false;
    if (speaker->wrap_width && width_before + 1 >= speaker->wrap_width) {
        text_add(&speaker->traceback.reasons, "%s%s", width_before < speaker->wrap_width ? " " : "",
                 line.text);
        speaker->reason_width = line.length;
        return true;
    }
    if (!speaker->wrap_width && width_before >= NARROWEST_TERMINAL)
        output_gap(output, line.number,
                   "this is taken for other output; if it is the rest of the reason above, join "
                   "the two lines");
    return false;
}

static bool take(void *state, struct output *output, struct line line)
{
    struct reading reading;
    bool was_read = read_line(line, &reading);
    unsigned who = line_speaker(line, was_read ? reading.start : line.text + line.length);
    struct speaker *speaker = &((struct api_log *)state)->speakers[who];
    if (!was_read && speaker->stage == IN_BODY && line_is_ellipsis(line)) {
        close_entry(speaker, output);
        return false;
    }
    size_t reason_width = speaker->reason_width;
    speaker->reason_width = 0;
    if (!was_read && continue_reason(speaker, output, line, reason_width))
        return true;
    if (was_read)
        drop_held(speaker, output);
    else if (!rejoin(speaker, output, line, &reading))
        return false;
    reading.take(speaker, output, &reading);
    if (reading.take == take_error && reading.name.length)
        speaker->reason_width = line.length;
    return true;
}

static void finish(void *state, struct output *output)
{
    for (size_t i = 0; i < MAX_SPEAKERS; i++) {
        struct speaker *speaker = &((struct api_log *)state)->speakers[i];
        close_entry(speaker, output);
        free(speaker->entry);
    }
}

const struct format api_log_format = {sizeof(struct api_log), take, finish};

#include "cli/shell_words.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

static void quote(FILE *stream, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+,-./:=@_";
    bool needs_quotes = !*word || word[strspn(word, plain)];
    fputs(needs_quotes ? "'" : "", stream);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", stream);
        else
            fputc(*word, stream);
    }
    fputs(needs_quotes ? "'" : "", stream);
}

char *join_quoted(const char *const *words)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    for (size_t i = 0; stream && words[i]; i++) {
        fputs(i ? " " : "", stream);
        quote(stream, words[i]);
    }
    if (stream)
        fclose(stream);
    return text ? text : must_alloc(1, 1);
}

#include "base/text.h"
#include "cli/prose.h"

static void title(enum style style, const char *stressed, const char *rest, bool is_first)
{
    if (!is_first)
        putchar('\n');
    set_style(style);
    print_safely(stdout, "%s", stressed);
    set_style(STYLE_PLAIN);
    print_safely(stdout, "%s", rest);
    putchar('\n');
}

static void heading(const char *text)
{
    title(STYLE_BOLD, text, "", false);
}

static void paragraph(const char *text)
{
    print_paragraph("  ", text);
}

static void item(const char *text)
{
    print_paragraph("  - ", text);
}

static void field(const char *label, int width, enum style style, const char *text)
{
    struct text lead = {0};
    text_add(&lead, "  %-*s ", width - 3, label);
    set_style(style);
    print_paragraph(lead.characters, text);
    set_style(STYLE_PLAIN);
}

static void fact(const char *label, const char *text)
{
    print_safely(stdout, "%-10s %s", label, text);
    putchar('\n');
}

const struct prose terminal_prose = {title, heading, paragraph, item, field, fact};

#include "base/sizes.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool whole_parse(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno && *number >= least && *number <= most;
}

const char *take_decimal(const char *text, double *number)
{
    size_t length = strspn(text, "0123456789.");
    char *end;
    *number = strtod(text, &end);
    return length && end == text + length ? end : NULL;
}

bool size_parse(const char *text, uint64_t *bytes)
{
    static const char units[] = "KMGT";
    double number;
    const char *rest = take_decimal(text, &number);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        number *= (double)(UINT64_C(1) << 10 * (unit - units + 1));
        rest += strcasecmp(rest + 1, "iB") == 0 ? 2 : 1;
    }
    *bytes = number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
    return rest && (!*rest || strcasecmp(rest, "B") == 0);
}

#include "emulator/profile.h"

#include <ctype.h>
#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/sizes.h"
#include "base/text.h"

#define DEFAULT_DRIVER "580.65"

enum {
    DEFAULT_STEP_LIMIT = 1 << 30,
    MAX_MEMORY_GIB = 1024,
};

/* The first is the default. */
static const struct card {
    const char *key, *name;
    unsigned sm, memory_gib, multiprocessors, threads_per_multiprocessor, shared_kib_per_block;
} cards[] = {
    {"rtx5090", "NVIDIA GeForce RTX 5090", 120, 32, 170, 1536, 99},
    {"t4", "Tesla T4", 75, 16, 40, 1024, 64},
    {"rtx2070", "NVIDIA GeForce RTX 2070", 75, 8, 36, 1024, 64},
    {"rtx3070", "NVIDIA GeForce RTX 3070", 86, 8, 46, 1536, 99},
    {"gtx1080", "NVIDIA GeForce GTX 1080", 61, 8, 20, 2048, 48},
    {"a100", "NVIDIA A100-SXM4-40GB", 80, 40, 108, 2048, 163},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 80, 132, 2048, 227},
    {"b200", "NVIDIA B200", 100, 180, 148, 2048, 227},
};

/* The CUDA release that came with each driver branch, newest first. */
static const struct branch {
    unsigned driver;
    int cuda_version;
} branches[] = {
    {590, 13010}, {580, 13000}, {575, 12090}, {570, 12080}, {560, 12060}, {555, 12050},
    {550, 12040}, {545, 12030}, {535, 12020}, {530, 12010}, {525, 12000}, {520, 11080},
    {515, 11070}, {510, 11060}, {495, 11050}, {470, 11040}, {465, 11030}, {460, 11020},
    {455, 11010}, {450, 11000}, {440, 10020}, {418, 10010}, {410, 10000}, {396, 9020},
    {387, 9010},  {384, 9000},  {0, 8000},
};

static const struct toggle {
    const char *text;
    size_t field;
} toggles[] = {
    {"taps=cupti", offsetof(struct profile, cupti_only)},
    {"layout=packed", offsetof(struct profile, packed_layout)},
    {"callbacks=exclusive", offsetof(struct profile, exclusive_callbacks)},
    {"nesting=none", offsetof(struct profile, hides_nested_calls)},
    {"errors=early", offsetof(struct profile, runs_early)},
    {"cupti=taken", offsetof(struct profile, cupti_taken)},
    {"hints=refused", offsetof(struct profile, hints_refused)},
    {"jit=cached", offsetof(struct profile, needs_jit_cache)},
    {"spaces=doubled", offsetof(struct profile, doubles_spaces)},
};

/* Reads leading digits and returns what follows them; NULL if there are none or too many. */
static const char *read_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

static bool set_memory(struct profile *profile, const char *value, struct error *error)
{
    uint64_t bytes;
    if (!size_parse(value, &bytes) || !bytes || bytes > (uint64_t)MAX_MEMORY_GIB << 30)
        return fail(error, "memory=%s is not a size like 512M or 2G, up to 1T", value);
    profile->memory_bytes = bytes;
    return true;
}

static bool set_count(struct profile *profile, const char *value, struct error *error)
{
    uint64_t number;
    const char *rest = read_number(value, &number);
    if (!rest || *rest || number > PROFILE_MAX_CARDS)
        return fail(error, "count=%s is not a number of cards from 0 to %d", value,
                    PROFILE_MAX_CARDS);
    profile->count = (unsigned)number;
    return true;
}

static bool set_driver(struct profile *profile, const char *value, struct error *error)
{
    uint64_t major;
    uint64_t minor;
    const char *rest = read_number(value, &major);
    while (rest && *rest == '.')
        rest = read_number(rest + 1, &minor);
    if (!rest || *rest || strlen(value) >= sizeof profile->driver)
        return fail(error, "driver=%s is not a version like " DEFAULT_DRIVER, value);
    snprintf(profile->driver, sizeof profile->driver, "%s", value);
    const struct branch *branch = branches;
    while (branch->driver > major)
        branch++;
    profile->cuda_version = branch->cuda_version;
    return true;
}

static bool set_steps(struct profile *profile, const char *value, struct error *error)
{
    const char *rest = read_number(value, &profile->step_limit);
    return (rest && !*rest) || fail(error, "steps=%s is not a number of instructions", value);
}

static bool set_lacking(struct profile *profile, const char *value, struct error *error)
{
    uint64_t number;
    const char *rest = read_number(value, &number);
    if (!rest || *rest || number >= 64)
        return fail(error, "lacks=%s is not an algorithm's number, from 0 to 63", value);
    profile->lacking |= (uint64_t)1 << number;
    return true;
}

static bool set_xid(struct profile *profile, const char *value, struct error *error)
{
    uint64_t number;
    const char *rest = read_number(value, &number);
    if (!rest || *rest || !number || number > 999)
        return fail(error, "xid=%s is not a number from 1 to 999", value);
    profile->xid = (unsigned)number;
    return true;
}

static bool set_defect(struct profile *profile, const char *value, struct error *error)
{
    snprintf(profile->defect, sizeof profile->defect, "%s", value);
    return !strncmp(value, "cudnn", strlen("cudnn")) ||
           !strncmp(value, "cublas", strlen("cublas")) ||
           fail(error, "defect=%s is not a function of cuDNN or cuBLAS", value);
}

static bool set_machine(struct profile *profile, const char *value, struct error *error)
{
    snprintf(profile->machine, sizeof profile->machine, "%s", value);
    return (*value == '/' && strlen(value) < sizeof profile->machine) ||
           fail(error, "machine=%.64s is not an absolute path of under %zu bytes", value,
                sizeof profile->machine);
}

static const struct setting {
    const char *prefix;
    bool (*set)(struct profile *profile, const char *value, struct error *error);
} settings[] = {
    {"memory=", set_memory}, {"count=", set_count},     {"driver=", set_driver},
    {"steps=", set_steps},   {"lacks=", set_lacking},   {"xid=", set_xid},
    {"defect=", set_defect}, {"machine=", set_machine},
};

static bool apply_override(struct profile *profile, const char *item, struct error *error)
{
    for (size_t at = 0; at < COUNT_OF(settings); at++) {
        size_t length = strlen(settings[at].prefix);
        if (!strncmp(item, settings[at].prefix, length))
            return settings[at].set(profile, item + length, error);
    }
    for (size_t at = 0; at < COUNT_OF(toggles); at++) {
        if (!strcmp(item, toggles[at].text)) {
            *(bool *)((char *)profile + toggles[at].field) = true;
            return true;
        }
    }
    struct text choices = {0};
    for (size_t at = 0; at < COUNT_OF(toggles); at++)
        text_add(&choices, ", %s", toggles[at].text);
    return fail(error,
                "unknown override '%.64s'; choose from memory=SIZE, count=N, driver=VERSION, "
                "steps=N, lacks=N, xid=N, defect=FUNCTION, machine=FILE%s",
                item, choices.characters);
}

static bool choose_card(struct profile *profile, const char *key, struct error *error)
{
    for (const struct card *card = cards; card < cards + COUNT_OF(cards); card++) {
        if (*key && strcasecmp(key, card->key) != 0)
            continue;
        *profile = (struct profile){
            .card_name = card->name,
            .sm = card->sm,
            .is_named = *key,
            .memory_bytes = (uint64_t)card->memory_gib << 30,
            .count = 1,
            .step_limit = DEFAULT_STEP_LIMIT,
            .multiprocessors = card->multiprocessors,
            .threads_per_multiprocessor = card->threads_per_multiprocessor,
            .shared_bytes_per_block = card->shared_kib_per_block << 10,
        };
        return set_driver(profile, DEFAULT_DRIVER, error);
    }
    struct text choices = {0};
    for (size_t at = 0; at < COUNT_OF(cards); at++)
        text_add(&choices, "%s%s", at ? ", " : "", cards[at].key);
    return fail(error, "unknown card '%.64s'; choose from %s", key, choices.characters);
}

bool profile_parse(const char *text, struct profile *profile, struct error *error)
{
    char *copy = must_copy(text, strlen(text));
    char *rest = copy;
    bool names_card = text[strcspn(text, ",=")] != '=';
    bool parsed = choose_card(profile, names_card ? strsep(&rest, ",") : "", error);
    while (parsed && rest)
        parsed = apply_override(profile, strsep(&rest, ","), error);
    free(copy);
    return parsed;
}

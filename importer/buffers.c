#include "importer/buffers.h"

#include <driver_types.h>

#include "base/saturating.h"
#include "importer/backend.h"

enum {
    PAGE = CHUNK_BYTES,
    MAX_UPLOAD_PAGES = 1024,
    MAX_LIVE = 1024,
    MAX_NEEDS = 256,
    WORKSPACE_BYTES = 64 << 20, /* for a plan, whose need the log does not give */
    SEED = 1,
};

struct need {
    uint64_t address, size;
    bool holds_indices;
};

struct needs {
    struct need items[MAX_NEEDS];
    size_t count;
};

/* An upper bound, by the name of a cudnnDataType_t. */
static uint64_t width_of(const char *type)
{
    static const struct {
        const char *part;
        uint64_t bytes;
    } widths[] = {{"x32", 32}, {"x4", 4},    {"DOUBLE", 8}, {"64", 8},   {"HALF", 2},   {"16", 2},
                  {"INT8", 1}, {"FP8_E", 1}, {"FP4", 1},    {"INT4", 1}, {"BOOLEAN", 1}};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        if (strstr(type, widths[i].part))
            return widths[i].bytes;
    }
    return sizeof(float);
}

/* The size is 0 where the block does not give it. */
static struct need need_of(const struct field *tensor, int64_t address)
{
    const struct field *type =
        field_named(tensor, backend_is_descriptor(tensor) ? "type" : "dataType");
    int64_t dims[API_MAX_ARRAY];
    int64_t strides[API_MAX_ARRAY];
    int rank = field_list(field_named(tensor, "dimA"), dims, API_MAX_ARRAY);
    bool is_strided = field_list(field_named(tensor, "strideA"), strides, API_MAX_ARRAY) == rank;
    uint64_t count = 1;
    if (!type || !type->value || rank <= 0)
        return (struct need){(uint64_t)address, 0, false};
    for (int i = 0; i < rank; i++)
        count = is_strided ? saturating_sum(count, saturating_product((uint64_t)dims[i] - 1,
                                                                      (uint64_t)strides[i]))
                           : saturating_product(count, (uint64_t)dims[i]);
    return (struct need){(uint64_t)address, saturating_product(count, width_of(type->value)),
                         strstr(type->value, "INT32") || strstr(type->value, "INT64")};
}

static void add(struct needs *needs, struct need need)
{
    if (need.address && need.size <= MAX_BUFFER_BYTES && needs->count < MAX_NEEDS &&
        range_is_plausible(need.address, MAX_BUFFER_BYTES + PAGE))
        needs->items[needs->count++] = need;
}

static void add_parameter(struct needs *needs, const struct arguments *arguments, unsigned position)
{
    unsigned linked = arguments->row->arguments[position].linked;
    const struct field *measure = linked == API_NO_ARGUMENT ? NULL : arguments->fields[linked];
    int64_t address;
    int64_t size = 0;
    if (!field_integer(arguments->fields[position], &address))
        return;
    if (measure && !measure->value)
        add(needs, need_of(measure, address));
    else if (!field_integer(measure, &size) || size)
        add(needs, (struct need){(uint64_t)address, (uint64_t)size, false});
}

static void add_pack(struct needs *needs, const struct field *plan, const struct field *pack)
{
    int64_t address;
    int64_t uid;
    char name[32];
    if (pack->size > MAX_NEEDS)
        return;
    for (const struct field *tensor = plan; tensor <= plan + plan->size; tensor++) {
        const struct field *by_value = field_named(tensor, "isByVal");
        if (!field_integer(field_named(tensor, "uid"), &uid) ||
            (field_integer(by_value, &address) && address))
            continue;
        snprintf(name, sizeof name, "Uid=%lld", (long long)uid);
        if (field_integer(field_named(pack, name), &address))
            add(needs, need_of(tensor, address));
    }
    if (field_integer(field_named(pack, "Workspace"), &address))
        add(needs, (struct need){(uint64_t)address, WORKSPACE_BYTES, false});
}

/* The bytes read as small positive numbers in every floating-point type. */
static int64_t write_seeded_chunk(struct writer *writer)
{
    uint16_t *words = must_alloc(PAGE, 1);
    uint64_t state = SEED;
    for (size_t i = 0; i < PAGE / sizeof *words; i++) {
        state = state * 6364136223846793005ULL + 1442695040888963407ULL;
        words[i] = (uint16_t)(0x3c00 | (state >> 48 & 0x033f));
    }
    int64_t chunk = writer_add_chunk(writer, words, PAGE);
    free(words);
    return chunk;
}

/* There is one payload for each number of pages. */
static void upload(struct output *output, uint64_t address, uint64_t pages)
{
    uint64_t payload = output->used.payload + pages;
    if (!output->seeded_chunk)
        output->seeded_chunk = write_seeded_chunk(output->writer);
    if (!map_get(&output->payloads, pages)) {
        int64_t chunks[MAX_UPLOAD_PAGES];
        for (uint64_t i = 0; i < pages; i++)
            chunks[i] = output->seeded_chunk;
        writer_add_payload(output->writer, (int64_t)payload, (int64_t)(pages * PAGE), chunks,
                           pages);
        map_put(&output->payloads, pages, output);
    }
    struct log_call *call = output_stand_in(
        output, "cudaMemcpy", (uint64_t[]){address, 1, pages * PAGE, cudaMemcpyHostToDevice});
    log_call_number(call, (unsigned)call->row->role_positions[ROLE_DATA], payload);
}

static void release(struct output *output, struct range *range)
{
    output_stand_in(output, "cudaFree", &range->base);
    ranges_remove(&output->process->buffers, range);
}

static void provide(struct output *output, uint64_t base, uint64_t size)
{
    ranges *live = &output->process->buffers;
    struct range *old = ranges_at(live, base);
    if (old && base + size <= old->base + old->size)
        return;
    while ((old = ranges_overlapping(live, base, size)))
        release(output, old);
    ranges_add(live, (struct range){base, size, 0});
    output_stand_in(output, "cudaMalloc", (uint64_t[]){base, size});
    for (uint64_t page = 0; page < size / PAGE; page += MAX_UPLOAD_PAGES) {
        uint64_t rest = size / PAGE - page;
        upload(output, base + page * PAGE, rest < MAX_UPLOAD_PAGES ? rest : MAX_UPLOAD_PAGES);
    }
}

static bool is_provided(struct output *output, const ranges *wanted)
{
    ARRAY_EACH(range, wanted) {
        const struct range *live = ranges_at(&output->process->buffers, range->base);
        if (!live || range->base + range->size > live->base + live->size)
            return false;
    }
    return true;
}

static void provide_all(struct output *output, const struct needs *needs)
{
    ranges wanted = {0};
    uint64_t largest = 1;
    for (size_t i = 0; i < needs->count; i++)
        largest = needs->items[i].size > largest ? needs->items[i].size : largest;
    /* A buffer with no size of its own, such as a bias, is no larger than the call's tensors. */
    for (const struct need *need = needs->items; need < needs->items + needs->count; need++) {
        uint64_t base = need->address / PAGE * PAGE;
        uint64_t end = need->address + (need->size ? need->size : largest);
        if (base)
            ranges_merge(&wanted, base, (end - base + PAGE - 1) / PAGE * PAGE);
    }
    while (output->process->buffers.count > MAX_LIVE)
        release(output, ARRAY_LAST(&output->process->buffers));
    /* Making room for one buffer can take away an old one that held another. */
    for (int pass = 0; pass < 2 && !is_provided(output, &wanted); pass++) {
        ARRAY_EACH(range, &wanted)
            provide(output, range->base, range->size);
    }
    ARRAY_FREE(&wanted);
    /* Zero is a valid index, offset and length. */
    for (const struct need *need = needs->items; need < needs->items + needs->count; need++) {
        if (need->holds_indices && need->address >= PAGE)
            output_stand_in(output, "cudaMemset", (uint64_t[]){need->address, 0, need->size});
    }
}

void buffers_provide(struct output *output, const struct arguments *arguments)
{
    const struct api_function *row = arguments->row;
    struct needs needs;
    needs.count = 0;
    for (unsigned i = 0; i < row->parameter_count; i++) {
        if (row->arguments[i].link == LINK_READS || row->arguments[i].link == LINK_WRITES)
            add_parameter(&needs, arguments, i);
    }
    int pack = row->role_positions[ROLE_DATA];
    if (pack > 0 && arguments->handles[pack] && arguments->handles[pack - 1])
        add_pack(&needs, arguments->fields[pack - 1], arguments->fields[pack]);
    provide_all(output, &needs);
}

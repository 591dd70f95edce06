/* Scaled dot-product attention as one operation. Its tensors are [batch, heads, length, d]. */
#include <inttypes.h>

#include "replayer/cpu/dnn/backend/nodes/pieces.h"
#include "replayer/cpu/math/pointwise.h"

#define FORWARD(name) CUDNN_ATTR_OPERATION_SDPA_FWD_##name
#define BACKWARD(name) CUDNN_ATTR_OPERATION_SDPA_BWD_##name

enum {
    BATCH,
    HEADS,
    LENGTH,
    WIDTH,
    RANK,
    MULTIPLICATIONS_PER_SCORE = 1000, /* what the softmax takes */
};

struct ports {
    cudnnBackendAttributeName_t q, k, v, o, stats, scale, q_lengths, k_lengths;
};

#define PORTS(name)                                                                                \
    {                                                                                              \
        name(QDESC), name(KDESC), name(VDESC), name(ODESC), name(STATSDESC), name(SCALEDESC),      \
            name(SEQ_LEN_QDESC), name(SEQ_LEN_KVDESC)                                              \
    }

static const struct ports *ports_of(const struct descriptor *operation)
{
    static const struct ports forward = PORTS(FORWARD);
    static const struct ports backward = PORTS(BACKWARD);
    return operation->kind == &attention_forward_kind ? &forward : &backward;
}

/* All 0 for a port that is not set. */
static const int64_t *dims_of(const struct descriptor *operation, cudnnBackendAttributeName_t port)
{
    static const struct layout none;
    const struct layout *layout = port_layout(operation, port);
    return layout ? layout->dims : none.dims;
}

static enum outcome require_dims(const struct descriptor *operation,
                                 cudnnBackendAttributeName_t port, const int64_t *dims)
{
    const struct layout *layout = port_layout(operation, port);
    struct layout expected = layout_packed(ELEMENT_F64, RANK, dims);
    struct text text = {0};
    describe_numbers(&text, dims, RANK);
    REQUIRE(!layout || layouts_have_same_dims(layout, &expected), "%s must be %s",
            attribute_title(port), text.characters);
    return OUTCOME_DONE;
}

/* Of keys or values; a paged cache has as many rows as its table has room for. */
static int64_t rows_of(const struct descriptor *operation, cudnnBackendAttributeName_t port,
                       cudnnBackendAttributeName_t table_port)
{
    const struct layout *table = port_layout(operation, table_port);
    uint64_t rows = saturating_product((uint64_t)dims_of(operation, port)[LENGTH],
                                       table ? (uint64_t)table->dims[LENGTH] : 1);
    return saturating_signed(rows);
}

static int64_t count_keys(const struct descriptor *operation)
{
    int64_t keys = rows_of(operation, ports_of(operation)->k, FORWARD(PAGE_TABLE_KDESC));
    int64_t values = rows_of(operation, ports_of(operation)->v, FORWARD(PAGE_TABLE_VDESC));
    return keys < values ? keys : values;
}

static enum outcome check_cache(const struct descriptor *operation,
                                cudnnBackendAttributeName_t port,
                                cudnnBackendAttributeName_t table_port, int64_t width)
{
    const int64_t *q = dims_of(operation, ports_of(operation)->q);
    const int64_t *own = dims_of(operation, port);
    const struct layout *table = port_layout(operation, table_port);
    REQUIRE(own[HEADS] && q[HEADS] % own[HEADS] == 0,
            "the %" PRId64 " heads of %s do not divide q's %" PRId64, own[HEADS],
            attribute_title(port), q[HEADS]);
    CHECK(require_dims(operation, table_port,
                       (int64_t[]){q[BATCH], 1, table ? table->dims[LENGTH] : 0, 1}));
    return require_dims(operation, port,
                        (int64_t[]){table ? own[BATCH] : q[BATCH], own[HEADS],
                                    table ? own[LENGTH] : count_keys(operation), width});
}

static enum outcome finalize_attention(struct descriptor *operation)
{
    const struct ports *ports = ports_of(operation);
    const int64_t *q = dims_of(operation, ports->q);
    const int64_t *v = dims_of(operation, ports->v);
    const int64_t o[] = {q[BATCH], q[HEADS], q[LENGTH], v[WIDTH]};
    REQUIRE(port_layout(operation, ports->q)->rank == RANK, "q must have %d dimensions", RANK);
    CHECK(check_cache(operation, ports->k, FORWARD(PAGE_TABLE_KDESC), q[WIDTH]));
    CHECK(check_cache(operation, ports->v, FORWARD(PAGE_TABLE_VDESC), v[WIDTH]));
    CHECK(require_dims(operation, ports->o, o));
    CHECK(require_dims(operation, ports->stats, (int64_t[]){q[BATCH], q[HEADS], q[LENGTH], 1}));
    CHECK(require_dims(operation, ports->q_lengths, (int64_t[]){q[BATCH], 1, 1, 1}));
    CHECK(require_dims(operation, ports->k_lengths, (int64_t[]){q[BATCH], 1, 1, 1}));
    CHECK(require_dims(operation, BACKWARD(DODDESC), o));
    CHECK(require_dims(operation, BACKWARD(DQDESC), q));
    CHECK(require_dims(operation, BACKWARD(DKDESC), dims_of(operation, ports->k)));
    return require_dims(operation, BACKWARD(DVDESC), v);
}

static enum outcome support_attention(const struct descriptor *operation)
{
    return port_tensor(operation, FORWARD(BLOCK_MASK_DESC))
               ? LACKING("there is no reference for a block mask")
               : OUTCOME_DONE;
}

static struct node_cost cost_attention(const struct descriptor *operation)
{
    const struct layout *q = port_layout(operation, ports_of(operation)->q);
    const struct layout *v = port_layout(operation, ports_of(operation)->v);
    uint64_t widths = saturating_sum((uint64_t)q->dims[WIDTH], (uint64_t)v->dims[WIDTH]);
    uint64_t keys =
        saturating_product(saturating_product((uint64_t)q->dims[BATCH], (uint64_t)q->dims[HEADS]),
                           (uint64_t)count_keys(operation));
    double scores = (double)keys * (double)q->dims[LENGTH];
    return (struct node_cost){
        scores * (3 * (double)widths + MULTIPLICATIONS_PER_SCORE),
        saturating_product(
            keys, saturating_sum(widths, saturating_product(2, (uint64_t)q->dims[LENGTH]))),
        false};
}

/* What both directions work with. */
struct attention {
    const struct node *node;
    const struct view *q_lengths, *k_lengths;
    enum element type; /* to which the factors of each product are converted */
    enum element working;
    struct estimate scale;
};

static struct attention attention_of(const struct node *node)
{
    const struct ports *ports = ports_of(node->operation);
    const struct view *scale = node_view(node, ports->scale);
    enum element type = port_layout(node->operation, ports->q)->type;
    return (struct attention){node,
                              node_view(node, ports->q_lengths),
                              node_view(node, ports->k_lengths),
                              type,
                              working_type(type),
                              exactly(scale ? element_load(scale->layout.type, scale->bytes) : 1)};
}

/* Rows beyond a sequence's length may hold anything. */
static struct array multiply(const struct attention *with, struct view a, struct view b,
                             const struct view *m, const struct view *n, const struct view *k)
{
    struct precision precision = {with->type == ELEMENT_F32 ? TF32_EPSILON : 0,
                                  element_epsilon(with->working)};
    return batched_product(
        &(struct batched_product){precision, with->node->with_errors, {m, n, k}, {0, INFINITY}}, &a,
        &b);
}

static struct estimate apply(const struct attention *with, cudnnPointwiseMode_t mode,
                             struct estimate x, struct estimate b)
{
    struct pointwise function = pointwise_new(mode, with->working);
    return pointwise_one(&function, (struct estimate[]){x, b});
}

/* The part of a row of scores that lies within both sequences. */
static struct array live_row(const struct attention *with, const struct array *scores, size_t row)
{
    const int64_t *dims = scores->dims;
    int64_t place[MAX_RANK] = {(int64_t)row / dims[LENGTH] / dims[HEADS]};
    struct array live = array_row(scores, row, (size_t)dims[WIDTH]);
    bool is_padding =
        (int64_t)row % dims[LENGTH] >= limit_at(with->q_lengths, place, dims, dims[LENGTH]);
    live.count = is_padding ? 0 : (size_t)limit_at(with->k_lengths, place, dims, dims[WIDTH]);
    return live;
}

static struct array scaled_scores(const struct attention *with, const struct view *q,
                                  const struct view *k)
{
    struct array scores =
        multiply(with, *q, view_transpose(k), with->q_lengths, with->k_lengths, NULL);
    for (size_t i = 0; i < scores.count; i++)
        array_put(&scores, i,
                  times(array_get(&scores, i), with->scale, 4 * element_epsilon(with->working)));
    return scores;
}

static void exponentiate(const struct attention *with, const struct array *row,
                         struct estimate shift)
{
    for (size_t i = 0; i < row->count; i++) {
        struct estimate gap = apply(with, CUDNN_POINTWISE_SUB, array_get(row, i), shift);
        array_put(row, i,
                  rounded(apply(with, CUDNN_POINTWISE_EXP, gap, gap), ATTENTION_EXP_EPSILON));
    }
}

/* Returns the logarithm of the sum of the exponentials. */
static struct estimate softmax(const struct attention *with, const struct array *row)
{
    if (!row->count)
        return (struct estimate){-INFINITY, INFINITY};
    /* Any shift gives the same result, so the library's own need not be allowed for. */
    struct estimate shift = exactly(
        reduce_row(&(struct reduction){CUDNN_REDUCE_TENSOR_MAX, with->working, false}, row, NULL)
            .value);
    exponentiate(with, row, shift);
    struct estimate sum =
        reduce_row(&(struct reduction){CUDNN_REDUCE_TENSOR_ADD, with->working, false}, row, NULL);
    for (size_t i = 0; i < row->count; i++)
        array_put(row, i, apply(with, CUDNN_POINTWISE_DIV, array_get(row, i), sum));
    return apply(with, CUDNN_POINTWISE_ADD, apply(with, CUDNN_POINTWISE_LOG, sum, sum), shift);
}

static struct array load_cache(const struct attention *with, cudnnBackendAttributeName_t port,
                               cudnnBackendAttributeName_t table_port)
{
    const struct view *cache = node_view(with->node, port);
    const struct view *table = node_view(with->node, table_port);
    return table ? pages_gather(cache, table, with->k_lengths, count_keys(with->node->operation))
                 : view_load(cache);
}

static void run_forward(const struct node *node)
{
    struct attention with = attention_of(node);
    struct array k = load_cache(&with, FORWARD(KDESC), FORWARD(PAGE_TABLE_KDESC));
    struct array v = load_cache(&with, FORWARD(VDESC), FORWARD(PAGE_TABLE_VDESC));
    struct view keys = array_view(&k);
    struct array p = scaled_scores(&with, node_view(node, FORWARD(QDESC)), &keys);
    struct array stats = array_new(RANK - 1, p.dims);
    for (size_t row = 0; row < stats.count; row++) {
        struct array live = live_row(&with, &p, row);
        array_put(&stats, row, softmax(&with, &live));
    }
    array_narrow(&p, with.type);
    node_give(node, FORWARD(STATSDESC), stats);
    node_give(
        node, FORWARD(ODESC),
        multiply(&with, array_view(&p), array_view(&v), with.q_lengths, NULL, with.k_lengths));
    array_free(&k);
    array_free(&v);
    array_free(&p);
}

/* The gradient of keys or values. Each head of theirs serves several of q's. */
static void give_shared(const struct attention *with, cudnnBackendAttributeName_t port,
                        const struct array *weights, const struct view *rows)
{
    struct view view = array_view(weights);
    struct array by_head =
        multiply(with, view_transpose(&view), *rows, with->k_lengths, NULL, with->q_lengths);
    if (element_bytes(with->type) > 1)
        array_narrow(&by_head, with->type);
    node_give(with->node, port,
              reduce_blocks(&(struct reduction){CUDNN_REDUCE_TENSOR_ADD, with->working, false},
                            &by_head, port_layout(with->node->operation, port)));
    array_free(&by_head);
}

static struct estimate dot(const struct array *left, const struct array *right, size_t row,
                           double epsilon)
{
    struct tally tally = {0};
    size_t width = (size_t)left->dims[WIDTH];
    for (size_t i = row * width; i < (row + 1) * width; i++)
        tally_add(&tally, times(array_get(left, i), array_get(right, i), epsilon));
    return tally_sum(&tally, epsilon);
}

static void run_backward(const struct node *node)
{
    struct attention with = attention_of(node);
    double epsilon = element_epsilon(with.working);
    const struct view *q = node_view(node, BACKWARD(QDESC));
    const struct view *k = node_view(node, BACKWARD(KDESC));
    const struct view *gradient = node_view(node, BACKWARD(DODDESC));
    struct array o = view_load(node_view(node, BACKWARD(ODESC)));
    struct array d_o = view_load(gradient);
    struct array stats = view_load(node_view(node, BACKWARD(STATSDESC)));
    struct array p = scaled_scores(&with, q, k);
    struct array d_s = multiply(&with, *gradient, view_transpose(node_view(node, BACKWARD(VDESC))),
                                with.q_lengths, with.k_lengths, NULL);
    for (size_t row = 0; row < stats.count; row++) {
        struct array weights = live_row(&with, &p, row);
        struct array slopes = live_row(&with, &d_s, row);
        struct estimate mean = dot(&o, &d_o, row, epsilon);
        exponentiate(&with, &weights, array_get(&stats, row));
        for (size_t i = 0; i < slopes.count; i++)
            array_put(&slopes, i,
                      times(times(minus(array_get(&slopes, i), mean, epsilon),
                                  array_get(&weights, i), epsilon),
                            with.scale, epsilon));
    }
    array_narrow(&p, with.type);
    array_narrow(&d_s, with.type);
    node_give(node, BACKWARD(DQDESC),
              multiply(&with, array_view(&d_s), *k, with.q_lengths, NULL, with.k_lengths));
    give_shared(&with, BACKWARD(DKDESC), &d_s, q);
    give_shared(&with, BACKWARD(DVDESC), &p, gradient);
    array_free(&o);
    array_free(&d_o);
    array_free(&stats);
    array_free(&p);
    array_free(&d_s);
}

#define COMMON_INPUTS(direction)                                                                   \
    INPUT(SDPA_##direction##_QDESC, "q", REQUIRED),                                                \
        INPUT(SDPA_##direction##_KDESC, "k", REQUIRED),                                            \
        INPUT(SDPA_##direction##_VDESC, "v", REQUIRED),                                            \
        INPUT(SDPA_##direction##_SCALEDESC, "scale", 0),                                           \
        INPUT(SDPA_##direction##_SEQ_LEN_QDESC, "q's lengths", 0),                                 \
        INPUT(SDPA_##direction##_SEQ_LEN_KVDESC, "k's lengths", 0)

const struct descriptor_kind attention_forward_kind = {
    "attention forward",
    RULES(COMMON_INPUTS(FWD), INPUT(SDPA_FWD_BLOCK_MASK_DESC, "block mask", 0),
          INPUT(SDPA_FWD_PAGE_TABLE_KDESC, "k's page table", 0),
          INPUT(SDPA_FWD_PAGE_TABLE_VDESC, "v's page table", 0),
          OUTPUT(SDPA_FWD_ODESC, "o", REQUIRED), OUTPUT(SDPA_FWD_STATSDESC, "stats", 0)),
    .finalize = finalize_attention,
    .node = &(const struct node_kind){run_forward, support_attention, .cost = cost_attention},
};

const struct descriptor_kind attention_backward_kind = {
    "attention backward",
    RULES(COMMON_INPUTS(BWD), INPUT(SDPA_BWD_ODESC, "o", REQUIRED),
          INPUT(SDPA_BWD_STATSDESC, "stats", REQUIRED), INPUT(SDPA_BWD_DODDESC, "do", REQUIRED),
          OUTPUT(SDPA_BWD_DQDESC, "dq", REQUIRED), OUTPUT(SDPA_BWD_DKDESC, "dk", REQUIRED),
          OUTPUT(SDPA_BWD_DVDESC, "dv", REQUIRED)),
    .finalize = finalize_attention,
    .node = &(const struct node_kind){run_backward, .cost = cost_attention},
};

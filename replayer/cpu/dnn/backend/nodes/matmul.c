/* The matmul descriptor and its operation. */
#include <inttypes.h>

#include "replayer/cpu/dnn/backend/nodes/pieces.h"

#define ATTR(name) CUDNN_ATTR_OPERATION_MATMUL_##name

enum {
    MULTIPLICATIONS_PER_MATRIX = 10000, /* what setting one up takes */
};

static const cudnnBackendAttributeName_t limit_ports[LIMIT_COUNT] = {
    ATTR(GEMM_M_OVERRIDE_DESC), ATTR(GEMM_N_OVERRIDE_DESC), ATTR(GEMM_K_OVERRIDE_DESC)};

/* Of the matrix in `layout` that serves that place among `dims`. */
static int64_t matrix_offset(const struct layout *layout, const int64_t *index, const int64_t *dims)
{
    int64_t own[MAX_RANK] = {0};
    for (int axis = 0; axis < layout->rank - 2; axis++)
        own[axis] = index[axis] / (dims[axis] / layout->dims[axis]);
    return layout_offset(layout, own);
}

int64_t limit_at(const struct view *limits, const int64_t *index, const int64_t *dims, int64_t most)
{
    if (!limits)
        return most;
    enum element type = limits->layout.type;
    double limit = element_load(type, limits->bytes + matrix_offset(&limits->layout, index, dims) *
                                                          element_bytes(type));
    return limit >= (double)most ? most : limit > 0 ? (int64_t)limit : 0;
}

static struct array load_corner(const struct array *array, const int64_t *index,
                                const int64_t *dims, int64_t rows, int64_t columns)
{
    struct layout layout = array_view(array).layout;
    int64_t offset = matrix_offset(&layout, index, dims);
    return view_load(&(struct view){
        {ELEMENT_F64, 2, {rows, columns}, .strides = {array->dims[array->rank - 1], 1}},
        (uint8_t *)(array->values + offset),
        array->errors + offset});
}

static void multiply_one(const struct batched_product *product, const struct array *a,
                         const struct array *b, const struct array *result, size_t batch)
{
    const int64_t *dims = result->dims;
    int last = result->rank - 1;
    int64_t index[MAX_RANK] = {0};
    for (int64_t axis = last - 2, rest = (int64_t)batch; axis >= 0; rest /= dims[axis--])
        index[axis] = rest % dims[axis];
    int64_t m = limit_at(product->limits[LIMIT_M], index, dims, dims[last - 1]);
    int64_t n = limit_at(product->limits[LIMIT_N], index, dims, dims[last]);
    int64_t k = limit_at(product->limits[LIMIT_K], index, dims, a->dims[last]);
    struct array left = load_corner(a, index, dims, m, k);
    struct array right = load_corner(b, index, dims, k, n);
    struct array corner = matrix_product(&left, &right, product->precision, product->with_errors);
    size_t at = batch * (size_t)(dims[last - 1] * dims[last]);
    for (int64_t row = 0; row < dims[last - 1]; row++) {
        for (int64_t column = 0; column < dims[last]; column++)
            array_put(result, at++,
                      row < m && column < n ? array_get(&corner, (size_t)(row * n + column))
                                            : product->padding);
    }
    array_free(&left);
    array_free(&right);
    array_free(&corner);
}

static struct array multiply_all(const struct batched_product *product, const struct array *a,
                                 const struct array *b)
{
    int last = a->rank - 1;
    int64_t dims[MAX_RANK];
    for (int axis = 0; axis < last - 1; axis++)
        dims[axis] = a->dims[axis] > b->dims[axis] ? a->dims[axis] : b->dims[axis];
    dims[last - 1] = a->dims[last - 1];
    dims[last] = b->dims[last];
    struct array result = array_new(a->rank, dims);
    for (size_t batch = 0; batch < result.count / (size_t)(dims[last - 1] * dims[last]); batch++)
        multiply_one(product, a, b, &result, batch);
    return result;
}

struct array batched_product(const struct batched_product *product, const struct view *a,
                             const struct view *b)
{
    struct array left = view_load(a);
    struct array right = view_load(b);
    struct array result = multiply_all(product, &left, &right);
    array_free(&left);
    array_free(&right);
    return result;
}

static bool divides(int64_t part, int64_t whole)
{
    return part == whole || (part && whole % part == 0);
}

static enum outcome finalize_matmul(struct descriptor *operation)
{
    const struct layout *a = port_layout(operation, ATTR(ADESC));
    const struct layout *b = port_layout(operation, ATTR(BDESC));
    const struct layout *c = port_layout(operation, ATTR(CDESC));
    int last = c->rank - 1;
    if (a->rank != c->rank || b->rank != c->rank || last < 1)
        return UNSUPPORTED(
            "a, b and c have %d, %d and %d dimensions, but need the same number, and two at least",
            a->rank, b->rank, c->rank);
    REQUIRE(a->dims[last] == b->dims[last - 1] && a->dims[last - 1] == c->dims[last - 1] &&
                b->dims[last] == c->dims[last],
            "a is %" PRId64 " by %" PRId64 " and b is %" PRId64 " by %" PRId64
            ", which do not give c's %" PRId64 " by %" PRId64,
            a->dims[last - 1], a->dims[last], b->dims[last - 1], b->dims[last], c->dims[last - 1],
            c->dims[last]);
    for (int axis = 0; axis < last - 1; axis++)
        REQUIRE(divides(a->dims[axis], c->dims[axis]) && divides(b->dims[axis], c->dims[axis]) &&
                    (a->dims[axis] == c->dims[axis] || b->dims[axis] == c->dims[axis]),
                "batch dimension %d is %" PRId64 " in a, %" PRId64 " in b and %" PRId64
                " in c; c must have the larger, and the smaller must divide it",
                axis, a->dims[axis], b->dims[axis], c->dims[axis]);
    return OUTCOME_DONE;
}

static enum outcome support_matmul(const struct descriptor *operation)
{
    const struct layout *c = port_layout(operation, ATTR(CDESC));
    if (descriptor_integer(operation, ATTR(IRREGULARLY_STRIDED_BATCH_COUNT), 0))
        return LACKING("there is no reference for irregularly strided batches");
    for (int i = 0; i < LIMIT_COUNT; i++) {
        const struct layout *limits = port_layout(operation, limit_ports[i]);
        if (limits && !layout_broadcasts_to(limits, c))
            return LACKING("%s does not have one length for each batch",
                           attribute_title(limit_ports[i]));
    }
    return OUTCOME_DONE;
}

static struct node_cost cost_matmul(const struct descriptor *operation)
{
    const struct layout *a = port_layout(operation, ATTR(ADESC));
    const struct layout *c = port_layout(operation, ATTR(CDESC));
    double area = (double)c->dims[c->rank - 1] * (double)c->dims[c->rank - 2];
    return (struct node_cost){
        .multiplications = (double)layout_count(c) *
                           ((double)a->dims[a->rank - 1] + MULTIPLICATIONS_PER_MATRIX / area)};
}

/* Tensor cores take both factors in one type, so the wider of the two may be converted. */
static struct array load_factor(const struct node *node, cudnnBackendAttributeName_t port,
                                enum element other)
{
    enum element own = port_layout(node->operation, port)->type;
    struct array factor = view_load(node_view(node, port));
    if (node->with_errors && element_bytes(own) > 2 && element_bytes(other) == 2)
        array_narrow(&factor, other);
    return factor;
}

static void run_matmul(const struct node *node)
{
    const struct descriptor *settings = descriptor_child(node->operation, ATTR(DESC));
    const struct tensor *c = port_tensor(node->operation, ATTR(CDESC));
    enum element left = port_layout(node->operation, ATTR(ADESC))->type;
    enum element right = port_layout(node->operation, ATTR(BDESC))->type;
    struct batched_product product = {
        node_precision(node, left, right,
                       descriptor_compute_type(settings, CUDNN_ATTR_MATMUL_COMP_TYPE),
                       c->layout.type),
        node->with_errors,
        .padding.value = descriptor_number(settings, CUDNN_ATTR_MATMUL_PADDING_VALUE, 0)};
    for (int i = 0; i < LIMIT_COUNT; i++)
        product.limits[i] = node_view(node, limit_ports[i]);
    /* Scores are padded before they are masked. What reaches memory is often left as it was. */
    product.padding.error = c->is_virtual && product.limits[LIMIT_N] ? 0 : INFINITY;
    struct array a = load_factor(node, ATTR(ADESC), right);
    struct array b = load_factor(node, ATTR(BDESC), left);
    node_give(node, ATTR(CDESC), multiply_all(&product, &a, &b));
    array_free(&a);
    array_free(&b);
}

const struct descriptor_kind matmul_kind = {
    "matmul settings",
    .rules = RULES(SETTING(MATMUL_COMP_TYPE, DATA_TYPE, 0), NUMBER(MATMUL_PADDING_VALUE, 0)),
};

const struct descriptor_kind matmul_operation_kind = {
    "matmul",
    RULES(CHILD(OPERATION_MATMUL_DESC, MATMUL, REQUIRED), INPUT(MATMUL_ADESC, "a", REQUIRED),
          INPUT(MATMUL_BDESC, "b", REQUIRED), OUTPUT(MATMUL_CDESC, "c", REQUIRED),
          INPUT(MATMUL_GEMM_M_OVERRIDE_DESC, "m override", 0),
          INPUT(MATMUL_GEMM_N_OVERRIDE_DESC, "n override", 0),
          INPUT(MATMUL_GEMM_K_OVERRIDE_DESC, "k override", 0),
          SETTING(OPERATION_MATMUL_IRREGULARLY_STRIDED_BATCH_COUNT, INT64, 0)),
    .finalize = finalize_matmul,
    .node =
        &(const struct node_kind){run_matmul, support_matmul, cost_matmul, .mixes_elements = true},
};

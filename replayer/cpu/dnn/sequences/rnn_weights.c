/*
 * The weight space, as cuDNN 7.6 to 9 lay it out: the matrices of each pseudo-layer in turn, and
 * then their biases, with no gaps.
 */
#include <inttypes.h>
#include <limits.h>

#include "replayer/cpu/dnn/sequences/rnn.h"
#include "replayer/cpu/reference/sizes.h"

static struct place shape_of(const struct rnn *rnn, int64_t pseudo_layer, enum part part)
{
    bool is_first = pseudo_layer < rnn_directions(rnn);
    bool is_double = rnn->biases == CUDNN_RNN_DOUBLE_BIAS;
    int64_t rows = (int64_t)rnn_gates(rnn) * rnn->hidden;
    int64_t input = is_first ? rnn->input : rnn->output * rnn_directions(rnn);
    const struct place shapes[] = {
        [PART_INPUT_MATRIX] = {0, is_first && rnn->input_mode == CUDNN_SKIP_INPUT ? 0 : rows,
                               input},
        [PART_STATE_MATRIX] = {0, rows, rnn->output},
        [PART_PROJECTION] = {0, rnn->output < rnn->hidden ? rnn->output : 0, rnn->hidden},
        [PART_INPUT_BIAS] = {0, is_double || rnn->biases == CUDNN_RNN_SINGLE_INP_BIAS ? rows : 0,
                             1},
        [PART_STATE_BIAS] = {0, is_double || rnn->biases == CUDNN_RNN_SINGLE_REC_BIAS ? rows : 0,
                             1},
    };
    return shapes[part];
}

static uint64_t count_of(struct place place)
{
    return saturating_product((uint64_t)place.rows, (uint64_t)place.columns);
}

/* The elements of the parts from `first` up to `end`, in one pseudo-layer. */
static uint64_t count_in(const struct rnn *rnn, int64_t pseudo_layer, enum part first,
                         enum part end)
{
    uint64_t count = 0;
    for (enum part part = first; part < end; part++)
        count = saturating_sum(count, count_of(shape_of(rnn, pseudo_layer, part)));
    return count;
}

/* The same, in all the pseudo-layers before that one. Only the first layer's differ. */
static uint64_t count_before(const struct rnn *rnn, int64_t pseudo_layer, enum part first,
                             enum part end)
{
    int64_t lowest = pseudo_layer < rnn_directions(rnn) ? pseudo_layer : rnn_directions(rnn);
    return saturating_sum(saturating_product((uint64_t)lowest, count_in(rnn, 0, first, end)),
                          saturating_product((uint64_t)(pseudo_layer - lowest),
                                             count_in(rnn, pseudo_layer, first, end)));
}

struct place rnn_place(const struct rnn *rnn, int64_t pseudo_layer, enum part part)
{
    bool is_bias = part >= PART_INPUT_BIAS;
    struct place place = shape_of(rnn, pseudo_layer, part);
    uint64_t matrices = count_before(rnn, is_bias ? rnn_pseudo_layers(rnn) : pseudo_layer,
                                     PART_INPUT_MATRIX, PART_INPUT_BIAS);
    uint64_t biases = is_bias ? count_before(rnn, pseudo_layer, PART_INPUT_BIAS, PART_END) : 0;
    uint64_t own = count_in(rnn, pseudo_layer, is_bias ? PART_INPUT_BIAS : PART_INPUT_MATRIX, part);
    place.offset = saturating_sum(saturating_sum(matrices, biases), own);
    return place;
}

uint64_t rnn_weight_count(const struct rnn *rnn)
{
    return count_before(rnn, rnn_pseudo_layers(rnn), PART_INPUT_MATRIX, PART_END);
}

static uint64_t in_bytes(const struct rnn *rnn, uint64_t count)
{
    return saturating_product(count, element_bytes(element_of_cudnn(rnn->type)));
}

uint64_t rnn_weight_bytes(const struct rnn *rnn)
{
    return in_bytes(rnn, rnn_weight_count(rnn));
}

uint64_t rnn_key(const char *question, const struct rnn *rnn)
{
    const int64_t numbers[] = {rnn->algo, rnn->cell,  rnn->biases, rnn->direction, rnn->input_mode,
                               rnn->type, rnn->input, rnn->hidden, rnn->layers,    rnn->output};
    uint64_t key = key_of_text(question);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        key = key_with_number(key, numbers[i]);
    return key;
}

static uint64_t dispute_key(const struct rnn *rnn)
{
    return rnn_key("RNN weights that lie elsewhere", rnn);
}

static void compare_with_recorded(const struct rnn *rnn, uint64_t recorded, uint64_t own)
{
    if (reference_recorded() == RECORDED_SUCCESS && recorded != own)
        size_answer(dispute_key(rnn), 0, &(size_t){true});
}

bool rnn_places_hold(const struct rnn *rnn)
{
    return size_needed(dispute_key(rnn), false) != true;
}

static enum outcome answer_size(const struct rnn *rnn, size_t *size)
{
    compare_with_recorded(rnn, *size, rnn_weight_bytes(rnn));
    *size = rnn_weight_bytes(rnn);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle,
                                                  cudnnRNNDescriptor_t rnnDesc, size_t *size)
{
    (void)handle;
    return answer_size(&rnnDesc->rnn, size);
}

enum outcome reference_cudnnGetRNNParamsSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                             cudnnTensorDescriptor_t xDesc, size_t *size,
                                             cudnnDataType_t dataType)
{
    (void)handle;
    struct rnn rnn;
    struct layout x;
    REQUIRE(dataType == xDesc->shape.type, "dataType is %s, but xDesc is %s", type_name(dataType),
            type_name(xDesc->shape.type));
    REQUIRE(!tensor_class.layout(xDesc, &x) || layout_is_row_major(&x),
            "xDesc is not fully packed");
    CHECK(rnn_for_step(&rnn, rnnDesc, xDesc));
    return answer_size(&rnn, size);
}

struct query {
    const struct rnn *rnn;
    int pseudo_layer, id;
    const void *space;
    uint64_t size;
    const char *measure;
};

/* One gate's matrix or bias. The ids count the input's gates, the state's, and the projection. */
static struct place find(const struct query *query, bool is_bias)
{
    int gates = rnn_gates(query->rnn);
    if (query->id == 2 * gates)
        return is_bias ? (struct place){0}
                       : rnn_place(query->rnn, query->pseudo_layer, PART_PROJECTION);
    enum part part = (is_bias ? PART_INPUT_BIAS : PART_INPUT_MATRIX) + query->id / gates;
    struct place place = rnn_place(query->rnn, query->pseudo_layer, part);
    place.rows /= gates;
    place.offset = saturating_sum(
        place.offset, saturating_product((uint64_t)(query->id % gates), count_of(place)));
    return place;
}

/* `shape` and `address` may be NULL. */
static enum outcome locate(const struct query *query, bool is_bias, struct tensor_shape *shape,
                           void **address)
{
    const struct rnn *rnn = query->rnn;
    REQUIRE(query->pseudo_layer >= 0 && query->pseudo_layer < rnn_pseudo_layers(rnn),
            "pseudoLayer is %d, but the network has %" PRId64, query->pseudo_layer,
            rnn_pseudo_layers(rnn));
    REQUIRE(query->id >= 0 && query->id <= 2 * rnn_gates(rnn),
            "linLayerID is %d, but this kind of cell has 0 to %d", query->id, 2 * rnn_gates(rnn));
    REQUIRE((uintptr_t)query->space % in_bytes(rnn, 1) == 0,
            "the weights' address is not a multiple of an element's size");
    struct place place = find(query, is_bias);
    bool exists = count_of(place) && (shape || address);
    uint64_t end = in_bytes(rnn, saturating_sum(place.offset, count_of(place)));
    REQUIRE_IN_SOME_VERSIONS(!exists || end <= query->size,
                             "%s gives %" PRIu64 " bytes, but these weights end at byte %" PRIu64,
                             query->measure, query->size, end);
    if (exists && count_of(place) > INT_MAX)
        return UNSUPPORTED("the matrix has more than %d elements", INT_MAX);
    if (shape)
        *shape = !exists
                     ? (struct tensor_shape){0}
                     : (struct tensor_shape){
                           rnn->type, .rank = 3, .dims = {1, (int)place.rows, (int)place.columns},
                           .strides = {place.rows * place.columns, place.columns, 1}};
    if (address) {
        uintptr_t own = exists ? (uintptr_t)query->space + in_bytes(rnn, place.offset) : 0;
        compare_with_recorded(rnn, (uintptr_t)*address, own);
        *address = (void *)own;
    }
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                               int32_t pseudoLayer, size_t weightSpaceSize,
                                               const void *weightSpace, int32_t linLayerID,
                                               cudnnTensorDescriptor_t mDesc, void **mAddr,
                                               cudnnTensorDescriptor_t bDesc, void **bAddr)
{
    (void)handle;
    struct query query = {&rnnDesc->rnn, pseudoLayer,     linLayerID,
                          weightSpace,   weightSpaceSize, "weightSpaceSize"};
    REQUIRE_IN_SOME_VERSIONS(mDesc || !mAddr, "mDesc is NULL, but mAddr is not");
    REQUIRE_IN_SOME_VERSIONS(bDesc || !bAddr, "bDesc is NULL, but bAddr is not");
    CHECK(locate(&query, false, mDesc ? &mDesc->shape : NULL, mAddr));
    return locate(&query, true, bDesc ? &bDesc->shape : NULL, bAddr);
}

static enum outcome locate_in_filter(cudnnRNNDescriptor_t rnnDesc, int pseudoLayer,
                                     cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
                                     const void *w, int linLayerID, bool is_bias,
                                     cudnnFilterDescriptor_t found, void **address)
{
    struct rnn rnn;
    struct query query = {&rnn, pseudoLayer, linLayerID, w, 0, "wDesc"};
    CHECK(rnn_for_step(&rnn, rnnDesc, xDesc));
    CHECK(reference_cudnnGetFilterSizeInBytes(wDesc, &query.size));
    REQUIRE(wDesc->shape.type == rnn.type, "wDesc is %s, but xDesc is %s",
            type_name(wDesc->shape.type), type_name(rnn.type));
    REQUIRE(!is_bias || linLayerID != 2 * rnn_gates(&rnn),
            "linLayerID is %d, the projection, which has no bias", linLayerID);
    return locate(&query, is_bias, &found->shape, address);
}

enum outcome reference_cudnnGetRNNLinLayerMatrixParams(
    cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int layer, cudnnTensorDescriptor_t x,
    cudnnFilterDescriptor_t all, const void *w, int id, cudnnFilterDescriptor_t matrix, void **at)
{
    (void)handle;
    return locate_in_filter(rnn, layer, x, all, w, id, false, matrix, at);
}

enum outcome reference_cudnnGetRNNLinLayerBiasParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                                     int layer, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t all, const void *w,
                                                     int id, cudnnFilterDescriptor_t bias,
                                                     void **at)
{
    (void)handle;
    return locate_in_filter(rnn, layer, x, all, w, id, true, bias, at);
}

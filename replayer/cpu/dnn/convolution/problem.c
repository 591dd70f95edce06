/* From the descriptors of a legacy call to an operation, in any direction. */
#include "replayer/cpu/dnn/convolution/convolution.h"
#include "replayer/cpu/dnn/convolution/reorder.h"

static const struct direction {
    int output;
    const char *pointers[TENSOR_COUNT], *descriptors[TENSOR_COUNT];
} directions[] = {
    [CONVOLUTION_FORWARD] = {TENSOR_Y, {"x", "w", "y"}, {"xDesc", "wDesc", "yDesc"}},
    [CONVOLUTION_BACKWARD_DATA] = {TENSOR_X, {"dx", "w", "dy"}, {"dxDesc", "wDesc", "dyDesc"}},
    [CONVOLUTION_BACKWARD_FILTER] = {TENSOR_W, {"x", "dw", "dy"}, {"xDesc", "dwDesc", "dyDesc"}},
};

static bool is_byte(enum element type)
{
    return type == ELEMENT_I8 || type == ELEMENT_U8;
}

static enum element usual_compute_type(enum element data)
{
    return is_byte(data) ? ELEMENT_I32 : working_type(data);
}

static enum outcome check_types(const struct problem *problem)
{
    const char *const *names = directions[problem->convolution.direction].descriptors;
    const struct layout *x = &problem->tensors[TENSOR_X];
    enum element w = problem->tensors[TENSOR_W].type;
    enum element y = problem->tensors[TENSOR_Y].type;
    enum element compute = problem->compute_type;
    bool agree = is_byte(x->type) ? is_byte(w) && (is_byte(y) || y == ELEMENT_F32)
                                  : w == x->type && y == x->type;
    REQUIRE(agree, "the dataTypes of %s, %s and %s are %s, %s and %s, which do not go together",
            names[TENSOR_X], names[TENSOR_W], names[TENSOR_Y], element_name(x->type),
            element_name(w), element_name(y));
    REQUIRE_SUPPORT(!element_is_integer(x->type) ||
                        (is_byte(x->type) && problem->convolution.direction == CONVOLUTION_FORWARD),
                    "%s is %s, and integers go only forward, in 8 bits", names[TENSOR_X],
                    element_name(x->type));
    enum element usual = usual_compute_type(x->type);
    REQUIRE_SUPPORT(compute == usual || (compute == ELEMENT_F16 && x->type == ELEMENT_F16),
                    "convDesc's computeType is %s, but %s tensors need %s", element_name(compute),
                    element_name(x->type), element_name(usual));
    REQUIRE_SUPPORT(x->vector_count == problem->tensors[TENSOR_W].vector_count,
                    "%s and %s have vectors of different lengths", names[TENSOR_X],
                    names[TENSOR_W]);
    return OUTCOME_DONE;
}

enum outcome problem_describe(struct problem *problem, enum convolution_direction direction,
                              const struct cudnnTensorStruct *x, const struct cudnnFilterStruct *w,
                              const struct cudnnConvolutionStruct *convolution,
                              const struct cudnnTensorStruct *y)
{
    const struct tensor_shape *shapes[TENSOR_COUNT] = {&x->shape, &w->shape, &y->shape};
    struct layout *tensors = problem->tensors;
    struct convolution *maths = &problem->convolution;
    *problem = (struct problem){
        {direction, convolution->groups, .flips = convolution->mode == CUDNN_CONVOLUTION,
         .alpha = 1},
        .compute_type = element_of_cudnn(convolution->compute_type),
        .math_type = convolution->math_type,
        .is_reordered =
            convolution->reorder_type == CUDNN_NO_REORDER && w->shape.type == CUDNN_DATA_INT8x32,
    };
    for (int i = 0; i < TENSOR_COUNT; i++)
        CHECK(shape_layout(shapes[i], directions[direction].descriptors[i], &tensors[i]));
    REQUIRE(convolution->rank, "convDesc was never set");
    for (int axis = 0; axis < convolution->rank && axis < MAX_CONVOLVED_AXES; axis++) {
        maths->pads_before[axis] = maths->pads_after[axis] = convolution->pads[axis];
        maths->strides[axis] = convolution->strides[axis];
        maths->dilations[axis] = convolution->dilations[axis];
    }
    CHECK(convolution_check_shapes(maths, convolution->rank, &tensors[TENSOR_X], &tensors[TENSOR_W],
                                   &tensors[TENSOR_Y]));
    CHECK(check_types(problem));
    if (problem->is_reordered)
        CHECK(reorder_check(&tensors[TENSOR_W], false));
    /* A library that accepts an unusual computeType may still sum in the usual one. */
    enum element data = tensors[TENSOR_X].type;
    enum element usual = usual_compute_type(data);
    bool is_coarser = element_epsilon(problem->compute_type) > element_epsilon(usual);
    convolution_set_precision(maths, data, is_coarser ? problem->compute_type : usual,
                              problem->math_type);
    return OUTCOME_DONE;
}

static bool is_channels_last(const struct layout *layout)
{
    return layout->dims[1] == 1 || layout->strides[1] == 1;
}

enum outcome problem_explain_failure(const struct problem *problem)
{
    const char *const *names = directions[problem->convolution.direction].descriptors;
    const struct layout *x = &problem->tensors[TENSOR_X];
    const struct layout *y = &problem->tensors[TENSOR_Y];
    EXPLAIN_FAILURE(x->rank > 3, "%s has 3 dimensions, and cuDNN takes 4 or 5: add a height of 1",
                    names[TENSOR_X]);
    if (!is_byte(x->type) || x->vector_count > 1)
        return OUTCOME_DONE;
    for (int i = 0; i < TENSOR_COUNT; i++)
        EXPLAIN_FAILURE(is_channels_last(&problem->tensors[i]),
                        "%s is not NHWC, as an int8 convolution needs", names[i]);
    EXPLAIN_FAILURE(x->dims[1] % 4 == 0 && y->dims[1] % 4 == 0,
                    "an int8 convolution needs a multiple of 4 channels in %s and %s",
                    names[TENSOR_X], names[TENSOR_Y]);
    return OUTCOME_DONE;
}

int problem_output(const struct problem *problem)
{
    return directions[problem->convolution.direction].output;
}

void problem_count_cost(const struct problem *problem, struct operation *operation)
{
    const struct layout *tensors = problem->tensors;
    operation->multiplications = convolution_multiplications(
        &problem->convolution, &tensors[TENSOR_X], &tensors[TENSOR_W], &tensors[TENSOR_Y]);
    operation->scratch_elements =
        convolution_scratch(&tensors[TENSOR_X], &tensors[TENSOR_W], &tensors[TENSOR_Y]);
}

void problem_add_operands(const struct problem *problem, struct operation *operation, const void *x,
                          const void *w, const void *y, unsigned output_use)
{
    const struct direction *direction = &directions[problem->convolution.direction];
    const struct layout *tensors = problem->tensors;
    const void *pointers[TENSOR_COUNT] = {x, w, y};
    for (int i = 0; i < TENSOR_COUNT; i++)
        operation_add(operation, direction->pointers[i], pointers[i], direction->descriptors[i],
                      &tensors[i], i == direction->output ? output_use : USE_READ);
    problem_count_cost(problem, operation);
    operation->works_in_slabs = true;
    if (problem->is_reordered && !may_guess())
        operation->run = NULL;
}

void problem_run(const struct problem *problem, const struct view *x, const struct view *w,
                 const struct view *y)
{
    struct array restored = problem->is_reordered ? reorder_restore_filter(w) : (struct array){0};
    struct view filter = problem->is_reordered ? array_view(&restored) : *w;
    convolution_run(&problem->convolution, x, &filter, y);
    array_free(&restored);
}

static void run(struct operation *operation)
{
    problem_run(operation->parameters, operation_view(operation, TENSOR_X),
                operation_view(operation, TENSOR_W), operation_view(operation, TENSOR_Y));
}

struct operation *problem_operation(const struct problem *problem, const void *x, const void *w,
                                    const void *y, unsigned output_use)
{
    struct operation *operation = operation_new(run, problem, sizeof *problem);
    problem_add_operands(problem, operation, x, w, y, output_use);
    return operation;
}

#include "replayer/cpu/blas/matrix.h"

enum {
    MAX_INNER_AXES = 3,
};

/* How an index within a tile splits into digits, the most significant first. */
struct side {
    int64_t length;
    struct {
        int64_t count, step;
    } digits[MAX_INNER_AXES];
};

static const struct tile {
    struct side rows, columns;
} tiles[] = {
    [TILING_NONE] = {{.length = 1}, {.length = 1}},
    [TILING_COL32] = {{.length = 1}, {32, {{32, 1}}}},
    [TILING_COL4_4R2_8C] = {{8, {{4, 4}, {2, 128}}}, {32, {{8, 16}, {4, 1}}}},
    [TILING_COL32_2R_4R4] = {{32, {{4, 64}, {4, 256}, {2, 32}}}, {32, {{32, 1}}}},
    [TILING_BLOCK_SCALES] = {{128, {{4, 4}, {32, 16}}}, {4, {{4, 1}}}},
};

struct matrix matrix_of(const char *name, const void *address, cudaDataType type, int64_t rows,
                        int64_t columns, int64_t ld, unsigned use)
{
    return (struct matrix){name, NULL, address, use,           number_type_of(type),
                           1,    rows, columns, .row_step = 1, .column_step = ld};
}

struct matrix vector_of(const char *name, const void *address, cudaDataType type, int64_t length,
                        int64_t increment, unsigned use)
{
    struct matrix vector = matrix_of(name, address, type, length, 1, 1, use);
    vector.row_step = saturating_signed(magnitude_of(increment));
    vector.is_reversed = increment < 0;
    return vector;
}

enum outcome scalar_of(struct matrix *scalar, const char *name, const void *address,
                       cudaDataType type, bool is_on_host)
{
    *scalar = vector_of(name, address, type, 1, 1, USE_READ);
    scalar->is_on_host = is_on_host;
    REQUIRE(address, "%s is NULL", name);
    REQUIRE(!is_on_host ||
                reference_read_host(address, scalar->host_bytes, number_bytes(scalar->type)),
            "%s is %p, but must point to the host's memory in this pointer mode", name, address);
    return OUTCOME_DONE;
}

enum outcome matrix_apply(struct matrix *matrix, const char *argument, cublasOperation_t operation)
{
    REQUIRE((unsigned)operation <= CUBLAS_OP_C, "%s is %d, and must be CUBLAS_OP_N, _T or _C",
            argument, (int)operation);
    matrix->is_transposed = operation != CUBLAS_OP_N;
    matrix->is_conjugated = operation == CUBLAS_OP_C;
    return OUTCOME_DONE;
}

bool matrices_coincide(const struct matrix *left, const struct matrix *right)
{
    struct layout first = matrix_layout(left, left->count);
    struct layout second = matrix_layout(right, right->count);
    return left->address == right->address && left->is_listed == right->is_listed &&
           left->type.part == right->type.part && left->is_transposed == right->is_transposed &&
           (left->batch_step < 0) == (right->batch_step < 0) &&
           layouts_have_same_dims(&first, &second) && layouts_are_equal(&first, &second);
}

static uint64_t parts_per_step(const struct matrix *matrix)
{
    return matrix->type.is_complex && !matrix->plane_step ? 2 : 1;
}

static void add_axis(struct layout *layout, int64_t length, int64_t step, uint64_t parts)
{
    layout->dims[layout->rank] = length;
    layout->strides[layout->rank++] =
        saturating_signed(saturating_product(magnitude_of(step), parts));
}

static void add_side(struct layout *layout, const struct side *side, int64_t length, int64_t step,
                     uint64_t parts)
{
    add_axis(layout, parts_in(length, side->length), step, parts);
    for (int i = 0; i < MAX_INNER_AXES && side->digits[i].count; i++)
        add_axis(layout, side->digits[i].count, side->digits[i].step, parts);
}

struct layout matrix_layout(const struct matrix *matrix, int64_t count)
{
    const struct tile *tile = &tiles[matrix->tiling];
    struct layout layout = {.type = matrix->type.part};
    uint64_t parts = parts_per_step(matrix);
    if (count != 1)
        add_axis(&layout, count, matrix->batch_step, parts);
    add_side(&layout, &tile->rows, matrix->rows, matrix->row_step, parts);
    if (matrix->columns != 1 || matrix->tiling)
        add_side(&layout, &tile->columns, matrix->columns, matrix->column_step, parts);
    if (matrix->type.is_complex)
        add_axis(&layout, 2, matrix->plane_step ? matrix->plane_step : 1, 1);
    return layout;
}

uint64_t matrix_address(const struct matrix *matrix, int64_t batch)
{
    return (uintptr_t)matrix->address + (uint64_t)batch * (uint64_t)matrix->batch_step *
                                            parts_per_step(matrix) *
                                            element_bytes(matrix->type.part);
}

/* The numbers that one view holds. */
struct share {
    const struct matrix *matrix;
    const struct numbers *numbers;
    int64_t first, count;
};

static void move(const struct array *stored, size_t position, const struct array *used,
                 size_t place, bool stores, double sign)
{
    if (stores)
        array_put(stored, position, array_get(used, place));
    else
        used->values[place] = sign * stored->values[position];
}

static void exchange(const struct share *share, const struct array *stored, bool stores)
{
    const struct matrix *matrix = share->matrix;
    const struct tile *tile = &tiles[matrix->tiling];
    int64_t height = parts_in(matrix->rows, tile->rows.length) * tile->rows.length;
    int64_t width = parts_in(matrix->columns, tile->columns.length) * tile->columns.length;
    int64_t down = matrix->is_transposed ? 1 : matrix->columns;
    int64_t across = matrix->is_transposed ? matrix->rows : 1;
    for (int64_t line = 0; line < share->count * matrix->rows; line++) {
        int64_t batch = line / matrix->rows;
        int64_t row = line % matrix->rows;
        int64_t start = ((matrix->batch_step < 0 ? share->count - 1 - batch : batch) * height +
                         (matrix->is_reversed ? matrix->rows - 1 - row : row)) *
                        width;
        int64_t origin = (share->first + batch) * matrix->rows * matrix->columns + row * down;
        for (int64_t column = 0; column < matrix->columns; column++) {
            size_t position = (size_t)(start + column) << matrix->type.is_complex;
            size_t place = (size_t)(origin + column * across);
            move(stored, position, &share->numbers->real, place, stores, 1);
            if (matrix->type.is_complex)
                move(stored, position + 1, &share->numbers->imaginary, place, stores,
                     matrix->is_conjugated ? -1 : 1);
        }
    }
}

void matrix_load(const struct matrix *matrix, const struct view *view, int64_t first, int64_t count,
                 const struct numbers *numbers)
{
    struct array stored = view_load(&(struct view){view->layout, view->bytes, NULL});
    exchange(&(struct share){matrix, numbers, first, count}, &stored, false);
    array_free(&stored);
}

void matrix_store(const struct matrix *matrix, const struct view *view, int64_t first,
                  int64_t count, const struct numbers *numbers)
{
    struct array stored =
        matrix->tiling ? view_load(view) : array_new(view->layout.rank, view->layout.dims);
    /* A library may do as it likes with a tile's padding. */
    for (size_t i = 0; matrix->tiling && i < stored.count; i++)
        stored.errors[i] = INFINITY;
    exchange(&(struct share){matrix, numbers, first, count}, &stored, true);
    /* Whether it wraps or saturates is not documented. */
    for (size_t i = 0; matrix->type.part == ELEMENT_I32 && i < stored.count; i++) {
        if (fabs(stored.values[i]) > INT32_MAX)
            stored.errors[i] = INFINITY;
    }
    view_store(view, &stored);
    array_free(&stored);
}

#include <string.h>

#include "replayer/cpu/math/openblas.h"
#include "replayer/cpu/math/parallel.h"

enum {
    /* The blocks of c are the same for any number of threads, and so is the result. */
    BLOCK_ROWS = 512,
    BLOCK_COLUMNS = 1024,
    LEAST_FOR_OPENBLAS = 1 << 12, /* multiplications */
    LANES = 4,
};

typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(8), may_alias));

static void add_multiple(double *sums, double factor, const double *row, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        *(lanes *)(sums + i) += factor * *(const lanes *)(row + i);
    for (; i < count; i++)
        sums[i] += factor * row[i];
}

static double dot(const double *left, int64_t left_step, const double *right, int64_t count)
{
    lanes parts = {0};
    int64_t i = 0;
    for (; left_step == 1 && i + LANES <= count; i += LANES)
        parts += *(const lanes *)(left + i) * *(const lanes *)(right + i);
    double sum = parts[0] + parts[1] + parts[2] + parts[3];
    for (; i < count; i++)
        sum += left[i * left_step] * right[i];
    return sum;
}

static void plain_gemm(const struct gemm *gemm)
{
    int64_t a_row = gemm->a_transposed ? 1 : gemm->a_stride;
    int64_t a_column = gemm->a_transposed ? gemm->a_stride : 1;
    for (int64_t i = 0; i < gemm->m; i++) {
        const double *factors = gemm->a + i * a_row;
        double *sums = gemm->c + i * gemm->c_stride;
        if (gemm->beta == 0)
            memset(sums, 0, (size_t)gemm->n * sizeof *sums);
        for (int64_t j = 0; gemm->b_transposed && j < gemm->n; j++)
            sums[j] += dot(factors, a_column, gemm->b + j * gemm->b_stride, gemm->k);
        for (int64_t term = 0; !gemm->b_transposed && term < gemm->k; term++)
            add_multiple(sums, factors[term * a_column], gemm->b + term * gemm->b_stride, gemm->n);
    }
}

static double multiplications(const struct gemm *gemm)
{
    return (double)gemm->m * (double)gemm->n * (double)gemm->k;
}

static void run_blocks(const void *context, struct tasks *tasks)
{
    const struct gemm *whole = context;
    for (int64_t task; tasks_take(tasks, &task);) {
        int64_t row = task / parts_in(whole->n, BLOCK_COLUMNS) * BLOCK_ROWS;
        int64_t column = task % parts_in(whole->n, BLOCK_COLUMNS) * BLOCK_COLUMNS;
        struct gemm block = *whole;
        block.m = lesser_of(whole->m - row, BLOCK_ROWS);
        block.n = lesser_of(whole->n - column, BLOCK_COLUMNS);
        block.a += whole->a_transposed ? row : row * whole->a_stride;
        block.b += whole->b_transposed ? column * whole->b_stride : column;
        block.c += row * whole->c_stride + column;
        if (multiplications(&block) < LEAST_FOR_OPENBLAS || !openblas_gemm(&block))
            plain_gemm(&block);
    }
}

void gemm_run(const struct gemm *gemm)
{
    parallel_run(run_blocks, gemm, parts_in(gemm->m, BLOCK_ROWS) * parts_in(gemm->n, BLOCK_COLUMNS),
                 multiplications(gemm));
}

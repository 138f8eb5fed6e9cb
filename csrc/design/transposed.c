#include "design/transposed.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

enum {
    TASK_ENTRIES = 1 << 17, /* of contiguous columns: enough to hide the cost of a task */
    LEAST_TASK = 24,        /* columns, so that each reading of v serves several tiles */
    LEAST_STRIPS = 4,       /* with fewer, a pass over a row-major array is as fast */
};

typedef struct {
    fr_transposed product;
    int64_t span; /* columns in a task */
} job;

static void run_strip(void *context, int64_t task, int thread) {
    (void)thread;
    const job *j = context;
    const int64_t first = task * j->span;
    fr_dense_transposer()->strip(&j->product, first,
                                 fr_min(first + j->span, j->product.x->columns));
}

static fr_status by_strips(fr_run *run, fr_transposed p, int64_t span) {
    const double work = (double)p.x->rows * (double)p.x->columns * (1 + (double)p.count / 8) / 2;
    return fr_parallel_for(run, fr_ceil_div(p.x->columns, span), work, run_strip, &(job){p, span});
}

/* Whole columns are faster to read than some of their rows, so v is spread over the stored rows. */
static fr_status by_columns(fr_run *run, fr_transposed p) {
    fr_design stored = *p.x;
    if (stored.index) {
        const int64_t ld = fr_padded(stored.stored_rows);
        double *v = fr_doubles(run, p.count * ld);
        FR_TRY(run->status);
        for (int64_t k = 0; k < p.count; k++) {
            for (int64_t i = 0; i < stored.rows; i++)
                v[k * ld + stored.index[i]] += p.v[k * p.ld + i];
        }
        stored.rows = stored.stored_rows, stored.index = NULL;
        p.x = &stored, p.v = v, p.ld = ld;
    }
    const int64_t span = fr_round_up(fr_ceil_div(TASK_ENTRIES, stored.rows), LEAST_TASK);
    return by_strips(run, p, fr_min(span, FR_TRANSPOSED_STRIP));
}

static void visit(void *context, fr_block *block, double *sum) {
    const fr_transposed *p = context;
    for (int64_t k = 0; k < p->count; k++) {
        double *v = block->arrays + k * block->ld;
        fr_copy(p->v + k * p->ld + block->start, v, block->rows);
        fr_zero(v + block->rows, block->ld - block->rows);
    }
    block->x->ops->transposed(block, block->arrays, p->count, sum);
}

static fr_status by_pass(fr_run *run, fr_transposed p) {
    const fr_data data = fr_weighted_data(p.x, NULL);
    const int64_t stride = fr_output_stride(p.count);
    const fr_pass pass = {.data = &data,
                          .standardisation = p.standardisation,
                          .outputs = p.count,
                          .arrays = p.count,
                          .row_work = fr_products_work(p.x, p.count) / 2,
                          .size = fr_padded(p.x->columns) * stride,
                          .context = &p,
                          .visit = visit};
    double *sum = fr_alloc_unset(run, pass.size, sizeof *sum);
    FR_TRY(run->status);
    FR_TRY(fr_run_pass(run, &pass, sum));
    if (p.count == 1)
        fr_copy(sum, p.out, p.x->columns);
    else
        fr_linalg()->transpose(sum, stride, p.out, p.out_ld, p.x->columns, p.count);
    return FR_OK;
}

fr_status fr_multiply_transposed(fr_run *run, const fr_transposed *p) {
    const fr_design *x = p->x;
    fr_allocation *mark = fr_mark(run);
    const bool dense = fr_is_dense_array(x) && !x->categories;
    if (dense && x->row_stride == 1 && (!x->index || 2 * x->rows > x->stored_rows))
        FR_TRY(by_columns(run, *p));
    else if (dense && x->column_stride == 1 && x->columns >= LEAST_STRIPS * FR_TRANSPOSED_STRIP)
        FR_TRY(by_strips(run, *p, FR_TRANSPOSED_STRIP));
    else
        FR_TRY(by_pass(run, *p));
    fr_release(run, mark);
    return FR_OK;
}

#include "design/rescale.h"
#include "design/formats.h"
#include "runtime/parallel.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>

typedef struct {
    const fr_rescaling *job;
    int64_t lines, block_lines; /* rows, or the columns of CSC */
    atomic_bool infinite;
} blocks;

FR_INLINE double rescale_run(bool float32, const fr_rescaling *job, int64_t at, int64_t end,
                             const double *scale, double largest) {
    const fr_design x = *job->x;
    const bool inverse = job->inverse;
    void *out = job->out;
    for (; at < end; at++) {
        double unit = scale[x.by_column ? 0 : fr_index_at(x.indices, at, x.long_indices)];
        double value = fr_value_at(x.values, at, float32);
        value = inverse ? value * unit : value / unit;
        fr_set_value(out, at, value, float32);
        largest = fabs(value) > largest ? fabs(value) : largest;
    }
    return largest;
}

/* A run is a column of CSC, or all the rows of CSR. */
static double rescale_stored(const fr_rescaling *job, int64_t start, int64_t count) {
    const fr_design *x = job->x;
    double largest = 0;
    for (int64_t line = start, step = x->by_column ? 1 : count; line < start + count;
         line += step) {
        int64_t at = fr_index_at(x->starts, line, x->long_indices);
        int64_t end = fr_index_at(x->starts, line + step, x->long_indices);
        const double *scale = job->scale + (x->by_column ? line : 0);
        largest = x->float32 ? rescale_run(true, job, at, end, scale, largest)
                             : rescale_run(false, job, at, end, scale, largest);
    }
    return largest;
}

static void rescale_block(void *context, int64_t index, int thread) {
    (void)thread;
    blocks *b = context;
    const fr_design *x = b->job->x;
    int64_t start = index * b->block_lines, count = fr_min(b->block_lines, b->lines - start);
    double largest = (x->starts ? rescale_stored : fr_rescaler()->rows)(b->job, start, count);
    if (largest > (x->float32 ? FLT_MAX : DBL_MAX)) b->infinite = true;
}

fr_status fr_rescale(fr_run *run, const fr_rescaling *job) {
    const fr_design *x = job->x;
    for (int64_t j = 0; j < x->columns; j++) {
        if (!isfinite(job->shift[j]) || !isfinite(job->scale[j]))
            return run->status = FR_NOT_FINITE;
    }
    blocks b = {.job = job, .lines = x->by_column ? x->columns : x->rows};
    double entries = 1 + (double)x->rows * x->row_entries;
    /* Blocks of several huge pages, so that threads seldom wait for the same page fault. */
    b.block_lines = fr_padded(
        1 + (int64_t)((double)b.lines * fmin(1, (x->starts ? 0x1p18 : 0x1p20) / entries)));
    FR_TRY(
        fr_parallel_for(run, fr_ceil_div(b.lines, b.block_lines), 2 * entries, rescale_block, &b));
    return b.infinite ? run->status = FR_NOT_FINITE : FR_OK;
}

#include "polynomial/bspline.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

/* A block's functions stay in cache from one degree to the next. A task is long enough that two
 * threads seldom write to the same page. */
enum { BLOCK_ROWS = 256, TASK_ROWS = 64 * BLOCK_ROWS };

static void fill_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const fr_bspline *spline = context;
    const int64_t end = fr_min(spline->rows, (task + 1) * TASK_ROWS);
    double x[BLOCK_ROWS] = {0};
    for (int64_t start = task * TASK_ROWS; start < end; start += BLOCK_ROWS) {
        const int64_t rows = fr_min(BLOCK_ROWS, end - start);
        fr_copy(spline->x + start, x, rows);
        fr_bsplines()->fill(spline, x, start, rows);
    }
}

fr_status fr_bspline_basis(fr_run *run, const fr_bspline *spline) {
    const double work = (double)spline->rows * (double)(spline->count * (2 + spline->degree));
    return fr_parallel_for(run, fr_ceil_div(spline->rows, TASK_ROWS), work, fill_rows,
                           (void *)spline);
}

#include "polynomial/bspline.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "simd/vector.h"

#include <math.h>

/* A block's functions stay in cache from one degree to the next. A task is long enough that two
 * threads seldom write to the same page. */
enum { BLOCK_ROWS = 256, TASK_ROWS = 64 * BLOCK_ROWS };

/* A function whose knots all coincide is zero, so its factor does not matter. */
static double inverse_width(double from, double to) { return to > from ? 1 / (to - from) : 0; }

/* Fills `rows` columns of `out` from `start` on; x has them, and is padded.
 * In place: function j of each degree needs only j and j + 1 of the degree below. */
static void fill(const fr_bspline *spline, const double *x, int64_t start, int64_t rows) {
    const int64_t count = spline->count, degree = spline->degree, ld = fr_padded(spline->rows);
    const double *t = spline->knots;
    double *out = spline->out + start;
    for (int64_t j = 0; j < count; j++) {
        const bool empty = !(t[j + 1] > t[j]);
        const double from = empty ? INFINITY : t[j] == t[0] ? -INFINITY : t[j];
        const double to = t[j + 1] == t[count] ? INFINITY : t[j + 1];
        for (int64_t i = 0; i < rows; i += LANES) {
            const vmask inside = (vmask)(vload(x + i) >= from) & (vmask)(vload(x + i) < to);
            vstore(out + j * ld + i, vkeep(inside, vset(1)));
        }
    }
    for (int64_t d = 1; d <= degree; d++) {
        for (int64_t j = degree - d; j < count; j++) {
            const double left = t[j], right = t[j + d + 1];
            const double rise = inverse_width(left, t[j + d]),
                         fall = inverse_width(t[j + 1], right);
            double *own = out + j * ld;
            const double *next = j + 1 < count ? own + ld : own; /* for the last, `fall` is 0 */
            for (int64_t i = 0; i < rows; i += LANES) {
                const vec at = vload(x + i), rising = (at - left) * rise * vload(own + i);
                vstore(own + i, vfma((right - at) * fall, vload(next + i), rising));
            }
        }
    }
}

static void fill_rows(void *context, int64_t task, int thread) {
    (void)thread;
    const fr_bspline *spline = context;
    const int64_t end = fr_min(spline->rows, (task + 1) * TASK_ROWS);
    double x[BLOCK_ROWS] = {0};
    for (int64_t start = task * TASK_ROWS; start < end; start += BLOCK_ROWS) {
        const int64_t rows = fr_min(BLOCK_ROWS, end - start);
        fr_copy(spline->x + start, x, rows);
        fill(spline, x, start, rows);
    }
}

static fr_status basis(fr_run *run, const fr_bspline *spline) {
    const double work = (double)spline->rows * (double)(spline->count * (2 + spline->degree));
    return fr_parallel_for(run, fr_ceil_div(spline->rows, TASK_ROWS), work, fill_rows,
                           (void *)spline);
}

const fr_bspline_kernels FR_KERNELS(fr_bsplines) = {basis};

#include "predict/residuals.h"
#include "runtime/parallel.h"

#include <math.h>

enum { BLOCK_ITEMS = 2048 };

/* With d = y - centre, the sums of w, w d, w d^2 and w (y - predicted)^2. */
typedef struct {
    double weight, first, second, errors;
} sums;

typedef struct {
    const double *y, *predicted, *weights, *centre;
    int64_t rows, targets, block_rows;
} table;

static void add_block(void *context, int64_t block, double *total, double *scratch) {
    (void)scratch;
    const table t = *(const table *)context;
    const int64_t start = block * t.block_rows, end = fr_min(t.rows, start + t.block_rows);
    for (int64_t k = 0; k < t.targets; k++) {
        sums s = ((sums *)total)[k];
        for (int64_t i = start, at = start * t.targets + k; i < end; i++, at += t.targets) {
            double w = t.weights ? t.weights[i] : 1;
            double d = t.y[at] - t.centre[k], error = t.y[at] - t.predicted[at];
            s.weight += w, s.first += w * d, s.second += w * d * d, s.errors += w * error * error;
        }
        ((sums *)total)[k] = s;
    }
}

fr_status fr_r_squared(fr_run *run, const double *y, const double *predicted, const double *weights,
                       int64_t rows, int64_t targets, double *result) {
    double *centre = fr_doubles(run, targets);
    sums *s = fr_alloc(run, targets, sizeof *s);
    FR_TRY(run->status);
    table t = {y, predicted, weights, centre, rows, targets, fr_max(8, BLOCK_ITEMS / targets)};
    fr_sum sum = {.terms = fr_ceil_div(rows, t.block_rows),
                  .size = 4 * targets,
                  .term_work = 5 * (double)(t.block_rows * targets),
                  .context = &t,
                  .add = add_block};
    FR_TRY(fr_parallel_sum(run, &sum, (double *)s));
    bool cancels = false;
    for (int64_t k = 0; k < targets; k++) {
        centre[k] = s[k].first / s[k].weight;
        cancels |= centre[k] * s[k].first > 0.9 * s[k].second;
    }
    if (cancels) FR_TRY(fr_parallel_sum(run, &sum, (double *)s));
    *result = 1;
    for (int64_t k = 0; k < targets; k++) {
        double spread = s[k].second - s[k].first / s[k].weight * s[k].first;
        bool varies = spread > 1e-20 * centre[k] * centre[k] * s[k].weight && isfinite(spread);
        *result -= varies ? s[k].errors / spread / (double)targets : NAN;
    }
    return FR_OK;
}

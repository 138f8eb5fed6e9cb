#include "optim/history.h"

#include <math.h>

fr_status fr_history_init(fr_run *run, fr_history *h, int64_t size) {
    int64_t width = fr_padded(size);
    *h = (fr_history){.size = size};
    h->spare = fr_alloc_unset(run, (2 * FR_HISTORY_PAIRS + 1) * width, sizeof(double));
    FR_TRY(run->status);
    for (int k = 0; k < FR_HISTORY_PAIRS; k++) {
        h->s[k] = h->spare + (2 * k + 1) * width;
        h->y[k] = h->s[k] + width;
    }
    return FR_OK;
}

void fr_history_add(fr_history *h, const double *s, const double *y) {
    double sy = fr_dot(s, y, h->size);
    if (!(sy > 0 && isfinite(sy))) return;
    h->newest = (h->newest + 1) % FR_HISTORY_PAIRS;
    h->count = fr_min(h->count + 1, FR_HISTORY_PAIRS);
    fr_copy(s, h->s[h->newest], h->size);
    fr_copy(y, h->y[h->newest], h->size);
    h->sy[h->newest] = sy;
}

static int64_t slot(const fr_history *h, int64_t age) {
    return (h->newest + FR_HISTORY_PAIRS - age) % FR_HISTORY_PAIRS;
}

void fr_history_step(const fr_history *h, const double *gradient, fr_preconditioner *precondition,
                     void *context, double *step) {
    double amounts[FR_HISTORY_PAIRS];
    fr_scale(-1, gradient, step, h->size);
    for (int64_t age = 0; age < h->count; age++) {
        int64_t k = slot(h, age);
        amounts[k] = fr_dot(h->s[k], step, h->size) / h->sy[k];
        fr_axpy(-amounts[k], h->y[k], step, h->size);
    }
    if (precondition) precondition(context, step);
    if (h->count) {
        const double *y = h->y[h->newest], *scaled = y;
        if (precondition) {
            fr_copy(y, h->spare, h->size);
            precondition(context, h->spare);
            scaled = h->spare;
        }
        fr_scale(h->sy[h->newest] / fr_dot(y, scaled, h->size), step, step, h->size);
    }
    for (int64_t age = h->count - 1; age >= 0; age--) {
        int64_t k = slot(h, age);
        fr_axpy(amounts[k] - fr_dot(h->y[k], step, h->size) / h->sy[k], h->s[k], step, h->size);
    }
}

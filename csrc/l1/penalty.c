#include "l1/penalty.h"

fr_status fr_penalty_init(fr_run *run, int64_t size, fr_penalty *p) {
    *p = (fr_penalty){.size = size, .up = fr_doubles(run, 3 * size)};
    FR_TRY(run->status);
    p->down = p->up + size, p->ridge = p->down + size;
    return FR_OK;
}

void fr_penalise(fr_penalty *p, int64_t j, fr_strength strength, double scale) {
    double l1 = strength.l1 * scale, l2 = strength.l2 * scale * scale;
    bool held = !(scale > 0 && l1 < FR_BARRED && l2 < FR_BARRED);
    p->up[j] = held ? FR_BARRED : l1;
    p->down[j] = held || strength.positive ? FR_BARRED : l1;
    p->ridge[j] = held ? 0 : l2;
}

static double above_zero(double x) { return x > 0 ? x : 0; }

double fr_penalty_change(const fr_penalty *p, const double *from, const double *to) {
    double sum = 0;
    for (int64_t j = 0; j < p->size; j++) {
        double a = from ? from[j] : 0, b = to[j];
        if (a == b) continue;
        sum += p->up[j] * (above_zero(b) - above_zero(a)) +
               p->down[j] * (above_zero(-b) - above_zero(-a)) + p->ridge[j] * (b - a) * (b + a) / 2;
    }
    return sum;
}

void fr_shift_to_medians(const fr_penalty *p, double *x) {
    for (int64_t j = 1; j < p->period; j++) {
        for (;;) {
            int64_t above = 0, below = 0, count = 0;
            double least_above = INFINITY, least_below = INFINITY;
            for (int64_t at = j; at < p->size; at += p->period, count++) {
                if (x[at] > 0) above++, least_above = fmin(least_above, x[at]);
                if (x[at] < 0) below++, least_below = fmin(least_below, -x[at]);
            }
            bool tied = above + below == count && above == below;
            if (!tied && 2 * fr_max(above, below) <= count) break;
            bool lower = tied ? least_above < least_below : above > below;
            for (int64_t at = j; at < p->size; at += p->period)
                x[at] += lower ? -least_above : least_below;
        }
    }
}

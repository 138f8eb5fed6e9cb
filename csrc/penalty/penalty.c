#include "penalty/penalty.h"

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

/* Moves the set of unknown j towards `side`, from kink to kink, while its penalty falls. */
static void slide(const fr_penalty *p, int64_t j, double side, double *x) {
    for (bool on_kink = true; on_kink;) {
        double signs = 0, sum = 0, count = 0, kink = INFINITY;
        for (int64_t at = j; at < p->size; at += p->period, count++) {
            double along = side * x[at];
            signs += along < 0 ? -1 : 1, sum += along;
            if (along < 0) kink = fmin(kink, -along);
        }
        double slope = p->up[j] * signs + p->ridge[j] * sum;
        if (!(slope < 0)) return;
        double length = fmin(kink, -slope / (p->ridge[j] * count));
        for (int64_t at = j; at < p->size; at += p->period) x[at] += side * length;
        on_kink = length == kink;
    }
}

void fr_shift_to_least(const fr_penalty *p, double *x) {
    for (int64_t j = 1; j < p->period; j++) {
        slide(p, j, 1, x), slide(p, j, -1, x);
        double nearest = x[j];
        for (int64_t at = j; at < p->size; at += p->period) {
            if (fabs(x[at]) < fabs(nearest)) nearest = x[at];
        }
        /* Without a ridge, the least may be an interval between two kinks. */
        for (int64_t at = j; p->ridge[j] == 0 && at < p->size; at += p->period) x[at] -= nearest;
    }
}

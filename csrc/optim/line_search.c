#include "optim/line_search.h"

#include <math.h>

static const double WOLFE_C2 = 0.9; /* the usual value for Newton-like steps */
/* A trial keeps this share of the bracket from each end, so that the bracket shrinks. From the
 * start it may go a tenth as far, since a first step can be far too long. */
static const double MARGIN = 0.1;
static const double MOST_GROWTH = 100; /* of the length from one trial to the next */

typedef struct {
    double length, value, slope;
} trial;

fr_status fr_step_to(fr_objective *objective, const fr_point *from, const double *step,
                     double length, fr_point *to, double *slope) {
    for (int64_t j = 0, size = objective->size; j < size; j++)
        to->x[j] = from->x[j] + length * step[j];
    FR_TRY(objective->evaluate(objective, to->x, &to->value, to->gradient));
    *slope = fr_dot(to->gradient, step, objective->size);
    if (!(isfinite(to->value) && isfinite(*slope))) to->value = INFINITY;
    return FR_OK;
}

/* The minimum of the cubic through both ends, kept away from them. */
static double interpolate(trial low, trial high) {
    double width = high.length - low.length, fraction = MARGIN;
    if (isfinite(high.value)) {
        /* In units of the lower end's slope, so that no square overflows. */
        double b = high.slope / -low.slope;
        double d = b - 1 - 3 * (high.value - low.value) / (width * -low.slope);
        double root = sqrt(d * d + b);
        fraction = 1 - (b + root - d) / (b + 1 + 2 * root);
        if (isnan(fraction)) fraction = MARGIN;
    }
    return low.length +
           width * fmin(fmax(fraction, low.length ? MARGIN : 0.1 * MARGIN), 1 - MARGIN);
}

/* Where the slope would reach zero if it went on as it has, within bounds. */
static double extrapolate(trial start, trial low, double least) {
    double factor = low.slope > start.slope ? start.slope / (start.slope - low.slope) : INFINITY;
    return low.length * fmin(fmax(factor, least), MOST_GROWTH);
}

fr_status fr_line_search(fr_objective *objective, const fr_point *from, const double *step,
                         double wolfe_c2, double slack, fr_point *to, double *length) {
    const trial start = {0, from->value, fr_dot(from->gradient, step, objective->size)};
    trial low = start, high = {INFINITY, 0, 0};
    trial t = {.length = fmin(1, FR_LONGEST_STEP / fr_scaled_length(objective, step))};
    slack += fr_rounding(start.value);
    if (!wolfe_c2) wolfe_c2 = WOLFE_C2;
    *length = 0;
    if (!(start.slope < 0)) return FR_OK;

    for (int trials = 0; trials < FR_MOST_TRIALS; trials++) {
        FR_TRY(fr_step_to(objective, from, step, t.length, to, &t.slope));
        t.value = to->value;
        bool lower =
            t.value <= start.value + FR_SUFFICIENT_DECREASE * t.length * start.slope + slack &&
            t.value <= low.value + slack;
        if (lower && fabs(t.slope) <= wolfe_c2 * -start.slope) {
            *length = t.length;
            return FR_OK;
        }
        if (lower && t.slope < 0)
            low = t;
        else
            high = t;
        if (high.length - low.length < 1e-9 * low.length) break;
        t.length = isfinite(high.length)
                       ? interpolate(low, high)
                       : extrapolate(start, low, wolfe_c2 < WOLFE_C2 && !trials ? 1.05 : 2);
    }
    if (low.value < start.value - slack) {
        *length = low.length;
        return fr_step_to(objective, from, step, low.length, to, &low.slope);
    }
    return FR_OK;
}

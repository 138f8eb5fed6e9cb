#include "penalty/penalty.h"

/* A strength that is as good as infinite, and would overflow. */
static const double OVERWHELMING = 1e300;

fr_penalty fr_against_mean(fr_penalty p, double weight) {
    if (p.for_sum) p.l1 /= weight, p.l2 /= weight, p.for_sum = false;
    return p;
}

double fr_penalty_value(const fr_penalty *p, const double *coef, int64_t outputs, int64_t columns) {
    double sum = 0;
    for (int64_t k = 0; k < outputs; k++, coef += 1 + columns) {
        for (int64_t j = 0; j < columns; j++) {
            const fr_term t = fr_term_of(p, j);
            const double size = fabs(coef[1 + j]);
            sum += size ? size * (t.l1 + t.l2 * size / 2) : 0;
        }
    }
    return sum;
}

fr_term fr_scale_term(fr_term t, double scale) {
    if (!(scale > 0)) return (fr_term){0};
    t = (fr_term){t.l1 * scale, t.l2 * scale * scale, t.lower / scale, t.upper / scale};
    return t.l1 < OVERWHELMING && t.l2 < OVERWHELMING ? t : fr_fixed_term(t);
}

double fr_penalty_change(const fr_scaled_penalty *p, const double *from, const double *to) {
    double sum = 0;
    for (int64_t j = 0; j < p->size; j++) {
        const double a = from ? from[j] : 0, b = to[j];
        if (a == b) continue;
        sum += p->terms[j].l1 * (fabs(b) - fabs(a)) + p->terms[j].l2 * (b - a) * (b + a) / 2;
    }
    return p->alpha * sum;
}

double fr_entry_alpha(fr_term t, double x, double derivative) {
    if (derivative == 0 || x == (derivative > 0 ? t.lower : t.upper)) return 0;
    return fabs(derivative) / (t.l1 + t.l2 * fabs(x));
}

/* Moves the set of unknown j towards `side`, from kink to kink, while its penalty falls. */
static void slide(const fr_scaled_penalty *p, int64_t j, double side, double *x) {
    const fr_term t = p->terms[j];
    for (bool on_kink = true; on_kink;) {
        double signs = 0, sum = 0, count = 0, kink = INFINITY;
        for (int64_t at = j; at < p->size; at += p->period, count++) {
            double along = side * x[at];
            signs += along < 0 ? -1 : 1, sum += along;
            if (along < 0) kink = fmin(kink, -along);
        }
        double derivative = t.l1 * signs + t.l2 * sum;
        if (!(derivative < 0)) return;
        double length = fmin(kink, -derivative / (t.l2 * count));
        for (int64_t at = j; at < p->size; at += p->period) x[at] += side * length;
        on_kink = length == kink;
    }
}

void fr_shift_to_least(const fr_scaled_penalty *p, double *x) {
    for (int64_t j = 0; j < p->period; j++) {
        if (!fr_decides_shift(p, j)) continue;
        slide(p, j, 1, x), slide(p, j, -1, x);
        if (p->terms[j].l2 > 0) continue;
        /* The least may then be an interval between two kinks. */
        double nearest = x[j];
        for (int64_t at = j; at < p->size; at += p->period) {
            if (fabs(x[at]) < fabs(nearest)) nearest = x[at];
        }
        for (int64_t at = j; at < p->size; at += p->period) x[at] -= nearest;
    }
}

/* The dual point is the residual, shrunk until no derivative exceeds its l1. The ridge counts as
 * further rows of the least-squares problem. */
double fr_duality_gap(const fr_scaled_penalty *p, const double *x, const double *gradient,
                      double loss) {
    double shrink = 1, product = 0, lasso = 0, estimate = 0;
    for (int64_t j = 0; j < p->size; j++) {
        const double l1 = fr_l1(p, j), l2 = fr_l2(p, j), derivative = gradient[j] + l2 * x[j];
        const double least = fr_subgradient(p, j, x[j], gradient[j]);
        if (l1 == 0 || (x[j] != 0 && fr_on_kink(p, j, x[j]))) {
            estimate += least * least / (l2 > 0 ? l2 : 1) / 2;
            continue;
        }
        if (x[j] != 0 || least != 0) shrink = fmin(shrink, l1 / fabs(derivative));
        product += derivative * x[j], lasso += l1 * fabs(x[j]), loss += l2 * x[j] * x[j] / 2;
    }
    return fmax(0, loss * (1 - shrink) * (1 - shrink) + lasso + shrink * product) + estimate;
}

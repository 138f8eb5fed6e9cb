/* Minus the log probability of an ordered class y, where P(class <= j) = F(t[j] - z) and F is the
 * inverse of the link. t[0] is zero, so the intercept is minus the first threshold, and the extras
 * are the others' distances from it.
 *
 * Between the edges a = t[y - 1] - z and b = t[y] - z the probability is F(b) - F(a). In the lower
 * tail, with L = -log F, the loss is L(b) - log(1 - exp(L(b) - L(a))). In the upper tail it is the
 * same with L = -log(1 - F) and the edges swapped. So no digits are lost far out on either side.
 *
 * What is kept of the curvature is the class, and the second derivatives by a and b. */
#include "loss/binomial_links.h"

enum { CLASS, BY_LOWER, BY_UPPER, BY_BOTH };

typedef struct {
    vec value, lower, upper;         /* the loss, and its derivatives by a and b */
    vec by_lower, by_upper, by_both; /* the second derivatives */
} interval;

FR_INLINE pointwise either(vmask first, pointwise a, pointwise b) {
    return (pointwise){vselect(first, a.value, b.value), vselect(first, a.derivative, b.derivative),
                       vselect(first, a.curvature, b.curvature)};
}

/* The lowest class has no lower edge, and the highest no upper one. */
FR_INLINE interval between(fr_link link, vec a, vec b, vmask lowest, vmask highest) {
    const probability at_a = probability_at(link, a), at_b = probability_at(link, b);
    const vmask low = lowest | (~highest & (vmask)(a + b < 0.0));
    const pointwise inner = either(low, at_b.yes, at_a.no), outer = either(low, at_a.yes, at_b.no);
    /* With the ratio r of the outer tail to the inner, these are r / (1 - r) and its derivative. */
    const exponentials ratio = vexponentials(vmin(vset(-1e-300), inner.value - outer.value));
    const vec odds = vkeep(~(lowest | highest), ratio.exp / -ratio.expm1),
              odds_derivative = odds * (1.0 + odds);

    const vec first_inner = inner.derivative * (1.0 + odds);
    const vec first_outer = vweigh(odds, -outer.derivative);
    const vec second_inner =
        inner.curvature * (1.0 + odds) + odds_derivative * inner.derivative * inner.derivative;
    const vec second_outer =
        vweigh(odds, (1.0 + odds) * outer.derivative * outer.derivative - outer.curvature);
    return (interval){
        inner.value + vlog1p_positive(odds),      vselect(low, first_outer, first_inner),
        vselect(low, first_inner, first_outer),   vselect(low, second_outer, second_inner),
        vselect(low, second_inner, second_outer), first_inner * first_outer};
}

FR_INLINE vmask is_class(vec y, int64_t k) { return (vmask)(y == (double)k); }

/* A value by the lower edge and one by the upper, as the one by threshold k. */
FR_INLINE vec by_threshold(vec y, int64_t k, vec lower, vec upper) {
    return vkeep(is_class(y, k + 1), lower) + vkeep(is_class(y, k), upper);
}

FR_INLINE vec by_predictor_twice(vec by_lower, vec by_upper, vec by_both) {
    return vmax(vset(0), (by_lower + by_both) + (by_upper + by_both));
}

/* Each row's values of argument y - 1 and of argument y; zero where that is no extra. */
FR_INLINE void at_edges(const fr_loss_rows *r, const double *arguments, int64_t i, vec y,
                        vec *lower, vec *upper) {
    *lower = *upper = vset(0);
    for (int64_t k = 1; k <= r->family.extras; k++) {
        const vec value = vload(arguments + k * r->count + i);
        *lower += vkeep(is_class(y, k + 1), value), *upper += vkeep(is_class(y, k), value);
    }
}

/* Writes values by the edges as values by the arguments. */
FR_INLINE void from_edges(const fr_loss_rows *r, double *arguments, int64_t i, vec y, vec lower,
                          vec upper) {
    vstore(arguments + i, -(lower + upper));
    for (int64_t k = 1; k <= r->family.extras; k++)
        vstore(arguments + k * r->count + i, by_threshold(y, k, lower, upper));
}

FR_INLINE double evaluate_rows(fr_link link, const fr_loss_rows *rows, double *z,
                               double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0);
    for (int64_t k = 1; k <= r.family.extras; k++) {
        if (!(z[k * r.count] > (k > 1 ? z[(k - 1) * r.count] : 0))) sum = vset(INFINITY);
    }
    for (int64_t i = 0; i < r.count; i += LANES) {
        const vec y = vload(r.y + i), w = vload(r.weight + i), predictor = vload(z + i);
        vec lower, upper;
        at_edges(&r, z, i, y, &lower, &upper);
        const interval at = between(link, lower - predictor, upper - predictor, is_class(y, 0),
                                    is_class(y, r.family.extras + 1));
        sum += vweigh(w, at.value);
        from_edges(&r, z, i, y, vweigh(w, at.lower), vweigh(w, at.upper));
        if (curvature && !r.family.extras) {
            vstore(curvature + i, vweigh(w, at.by_lower + at.by_upper));
        } else if (curvature) {
            vstore(curvature + CLASS * r.count + i, y);
            vstore(curvature + BY_LOWER * r.count + i, vweigh(w, at.by_lower));
            vstore(curvature + BY_UPPER * r.count + i, vweigh(w, at.by_upper));
            vstore(curvature + BY_BOTH * r.count + i, vweigh(w, at.by_both));
        }
    }
    return vsum(sum);
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    switch (rows->family.link) {
    case FR_PROBIT: return evaluate_rows(FR_PROBIT, rows, z, curvature);
    case FR_CLOGLOG: return evaluate_rows(FR_CLOGLOG, rows, z, curvature);
    default: return evaluate_rows(FR_LOGIT, rows, z, curvature);
    }
}

static void curvature_entry(const fr_loss_rows *rows, const double *curvature, int64_t k, int64_t l,
                            double *out) {
    const int64_t count = rows->count;
    for (int64_t i = 0; i < count; i += LANES) {
        const double *kept = curvature + i;
        const vec y = vload(kept + CLASS * count), by_both = vload(kept + BY_BOTH * count);
        const vec by_lower = vload(kept + BY_LOWER * count),
                  by_upper = vload(kept + BY_UPPER * count);
        vstore(out + i, l == 0       ? by_predictor_twice(by_lower, by_upper, by_both)
                        : k == 0     ? -by_threshold(y, l, by_lower + by_both, by_upper + by_both)
                        : k == l     ? by_threshold(y, l, by_lower, by_upper)
                        : k == l - 1 ? vkeep(is_class(y, l), by_both)
                                     : vset(0));
    }
}

static void curvature_product(const fr_loss_rows *rows, const double *curvature, double *u) {
    const fr_loss_rows r = *rows;
    for (int64_t i = 0; i < r.count; i += LANES) {
        const double *kept = curvature + i;
        const vec y = vload(kept + CLASS * r.count), by_both = vload(kept + BY_BOTH * r.count);
        vec lower, upper;
        at_edges(&r, u, i, y, &lower, &upper);
        lower -= vload(u + i), upper -= vload(u + i);
        const vec by_lower = vload(kept + BY_LOWER * r.count),
                  by_upper = vload(kept + BY_UPPER * r.count);
        const vmask curved = (vmask)(by_lower + by_upper != 0.0); /* false without weight */
        from_edges(&r, u, i, y, vkeep(curved, by_lower * lower + by_both * upper),
                   vkeep(curved, by_upper * upper + by_both * lower));
    }
}

/* The thresholds start where F is each class's cumulative share. */
static fr_loss_traits start(fr_family family, double *share, double mean_square) {
    (void)mean_square;
    if (!family.extras) share[1] = share[0], share[0] = 1 - share[1];
    double cumulative = 0, rarest = share[family.extras + 1];
    fr_loss_traits traits;
    for (int64_t k = 0; k <= family.extras; k++) {
        rarest = fmin(rarest, share[k]), share[k] = cumulative += share[k];
        traits = start_binomial(family.link, share + k);
    }
    for (int64_t k = 1; k <= family.extras; k++) share[k] -= share[0];
    share[0] = -share[0];
    traits.negligible = 1e-16 * rarest;
    /* A threshold rests on its own two classes, while a slope draws on all rows. */
    traits.concentration = fmax(1 / (rarest * (double)(2 + family.extras)) - 1, 0);
    return traits;
}

const fr_loss FR_KERNELS(fr_ordinal_loss) = {.classes = true,
                                             .more_curvature = 1,
                                             .evaluate = evaluate,
                                             .curvature_entry = curvature_entry,
                                             .curvature_product = curvature_product,
                                             .start = start};

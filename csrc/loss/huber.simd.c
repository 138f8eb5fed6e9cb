/* Huber's loss at the scale s, whose log is the extra:
 *
 *     s (1 - u^2) / 2 + u r + LEAST_SCALE^2 / (2 s),
 *
 * where r = y - z, and u is r / s clipped to +-family.parameter. The first two terms are
 * s / 2 + r^2 / (2 s) for a small residual and linear in r for a large one, and are convex in z
 * and s. The last keeps s from zero, where the loss has a kink that would trap a search. y should
 * be in a unit that is near s, which makes that term negligible.
 *
 * What is kept of the curvature is its three entries. */
#include "loss/pointwise.h"

static const double LEAST_SCALE = 1e-6;
/* A clipped row has no curvature, so a coefficient that rests on such rows alone would have none.
 * It gets this share of the curvature of the parabola that bounds its loss from above. */
static const double CLIPPED_SHARE = 0.01;
/* The log adds s (1 - u^2) / 2 to the curvature by the extra. That sums to zero at the optimum,
 * but while s is far too large it is nearly all there is. It is faded out up to this u. */
static const double FADED = 0.25;

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    const fr_loss_rows r = *rows;
    const double scale = exp(z[r.count]), per_scale = 1 / scale, limit = r.family.parameter;
    const double barrier = LEAST_SCALE * LEAST_SCALE * per_scale / 2;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        const vec w = vload(r.weight + i), residual = vload(r.y + i) - vload(z + i);
        const vec ratio = residual * per_scale, u = vmax(vset(-limit), vmin(vset(limit), ratio));
        const vec by_extra = scale * (0.5 - 0.5 * u * u);
        sum += vweigh(w, by_extra + barrier + u * residual);
        vstore(z + i, vweigh(w, -u)), vstore(z + r.count + i, vweigh(w, by_extra - barrier));
        if (!curvature) continue;
        /* By z and s, the second derivatives are own (1, u)(1, u)'. */
        const vec clipped = CLIPPED_SHARE * limit / vabs(residual);
        const vec own = vselect((vmask)(u == ratio), vset(per_scale), clipped), along = u * scale;
        const vec fade = vmax(vset(0), 1.0 - u * u * (1 / (FADED * FADED)));
        vstore(curvature + i, vweigh(w, own));
        vstore(curvature + r.count + i, vweigh(w, own * along));
        vstore(curvature + 2 * r.count + i,
               vweigh(w, own * along * along + scale / 2 * fade * fade + barrier));
    }
    return vsum(sum);
}

static void curvature_entry(const fr_loss_rows *rows, const double *curvature, int64_t k, int64_t l,
                            double *out) {
    memcpy(out, curvature + (k + l) * rows->count, (size_t)rows->count * sizeof *out);
}

static void curvature_product(const fr_loss_rows *rows, const double *curvature, double *v) {
    for (int64_t i = 0, count = rows->count; i < count; i += LANES) {
        const vec own = vload(curvature + i), mixed = vload(curvature + count + i);
        const vec first = vkeep((vmask)(own > 0.0), vload(v + i)), second = vload(v + count + i);
        vstore(v + i, own * first + mixed * second);
        vstore(v + count + i, mixed * first + vload(curvature + 2 * count + i) * second);
    }
}

/* The scale starts at the standard deviation of y, and at no less than its unit. */
static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    (void)family;
    mean[1] = log(fmax(mean_square - *mean * *mean, 1)) / 2;
    return (fr_loss_traits){.negligible = 1e-16, .nonconvex = true};
}

const fr_loss FR_KERNELS(fr_huber_loss) = {.more_curvature = 1,
                                           .evaluate = evaluate,
                                           .curvature_entry = curvature_entry,
                                           .curvature_product = curvature_product,
                                           .start = start};

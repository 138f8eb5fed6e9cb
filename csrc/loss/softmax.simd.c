/* log(sum over k of exp z[k]) - z[y]. With p the softmax of z, the derivative is p - [k = y] and
 * the curvature diag(p) - p p'. Only p is kept. */
#include "loss/pointwise.h"

static double evaluate(const fr_loss_rows *rows, double *predictors, double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        double *z = predictors + i;
        vec y = vload(r.y + i), w = vload(r.weight + i), own_predictor = vset(0),
            k_vector = vset(0);
        for (int64_t k = 0; k < r.family.outputs; k++, k_vector += 1.0)
            own_predictor += vkeep((vmask)(y == k_vector), vload(z + k * r.count));
        vec top = vexponentiate(z, r.family.outputs, r.count);

        /* The other classes are summed apart, so a well-fitted row keeps its tiny loss. */
        vec own = vset(0), others = vset(0);
        k_vector = vset(0);
        for (int64_t k = 0; k < r.family.outputs; k++, k_vector += 1.0) {
            vmask is_own = (vmask)(y == k_vector);
            own += vkeep(is_own, vload(z + k * r.count));
            others += vkeep(~is_own, vload(z + k * r.count));
        }
        sum +=
            vweigh(w, top - own_predictor + vlog1p_positive(vmax(vset(0), (own - 1.0) + others)));
        vec inverse = 1.0 / (own + others);
        vmask counted = (vmask)(w > 0.0);
        k_vector = vset(0);
        for (int64_t k = 0; k < r.family.outputs; k++, k_vector += 1.0) {
            vec e = vload(z + k * r.count);
            vec derivative = vselect((vmask)(y == k_vector), -others, e) * (inverse * w);
            vstore(z + k * r.count, vkeep(counted, derivative));
            if (curvature) vstore(curvature + k * r.count + i, vkeep(counted, e * inverse));
        }
    }
    return vsum(sum);
}

/* 1 - p[k]. Where that has lost its digits, the sum of the others has not. */
FR_INLINE vec complement(const double *p, int64_t k, int64_t outputs, int64_t count) {
    const vec rest = 1.0 - vload(p + k * count);
    const vmask lost = (vmask)(rest < 1e-8);
    if (vsum(vkeep(lost, vset(1))) == 0) return rest;
    vec others = vset(0);
    for (int64_t l = 0; l < outputs; l++) {
        if (l != k) others += vload(p + l * count);
    }
    return others;
}

static void curvature_entry(const fr_loss_rows *rows, const double *p, int64_t k, int64_t l,
                            double *out) {
    const int64_t count = rows->count;
    for (int64_t i = 0; i < count; i += LANES) {
        vec other =
            k == l ? complement(p + i, k, rows->family.outputs, count) : -vload(p + l * count + i);
        vstore(out + i, vload(rows->weight + i) * vload(p + k * count + i) * other);
    }
}

/* p (u - p'u). The mean is removed twice, since it all but equals the u of a class near p = 1. */
static void curvature_product(const fr_loss_rows *rows, const double *p, double *u) {
    const int64_t count = rows->count, end = count * rows->family.outputs;
    for (int64_t i = 0; i < count; i += LANES) {
        vec mean = vset(0), rest = vset(0), w = vload(rows->weight + i);
        for (int64_t at = i; at < end; at += count) mean = vfma(vload(p + at), vload(u + at), mean);
        for (int64_t at = i; at < end; at += count)
            rest = vfma(vload(p + at), vload(u + at) - mean, rest);
        for (int64_t at = i; at < end; at += count)
            vstore(u + at, vweigh(w, vload(p + at) * (vload(u + at) - mean - rest)));
    }
}

static fr_loss_traits start(fr_family family, double *shares, double mean_square) {
    (void)mean_square;
    double impurity = 0, rarest = 0.5;
    for (int64_t k = 0; k < family.outputs; k++) {
        impurity += shares[k] * (1 - shares[k]);
        rarest = fmin(rarest, shares[k]);
        shares[k] = log(fmax(shares[k], 1e-300));
    }
    return (fr_loss_traits){.negligible = 1e-14 * impurity, .concentration = 0.5 / rarest - 1};
}

const fr_loss FR_KERNELS(fr_softmax_loss) = {.classes = true,
                                             .shift_invariant = true,
                                             .evaluate = evaluate,
                                             .curvature_entry = curvature_entry,
                                             .curvature_product = curvature_product,
                                             .start = start};

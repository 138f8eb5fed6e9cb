/* Minus the log density of K shares y, at the parameters phi p[k]. The K - 1 linear predictors
 * are log(p[k] / p[K - 1]), and the extra is log phi. With g as in vgamma_rest, the loss is
 *
 *     phi sum p log(p / y) + sum g(phi p) - g(phi) + sum log y + (K - 1) log(2 pi) / 2,
 *
 * in which nothing cancels when phi is large. Its mean over y stands for the curvature. By the
 * extra and predictor k, that is some c[k]; by two others, (c[k] + t p[k]) ([k = l] - p[l]) - c[l]
 * p[k]. What is kept is the first K - 1 of p, then t, then c. */
#include "loss/pointwise.h"
#include "simd/special.h"

static const double HALF_LOG_TWO_PI = 0.9189385332046728;
/* Adding (phi / this)^2 keeps the precision finite where the shares are fitted exactly. */
static const double TOP_PRECISION = 1e18;

static double evaluate(const fr_loss_rows *rows, double *predictors, double *curvature) {
    const fr_loss_rows r = *rows;
    const int64_t last = (fr_arguments(r.family) - 1) * r.count, all = last + r.count;
    const vec log_phi = vset(predictors[last]), phi = vexp(log_phi);
    const gamma_rest whole = vgamma_rest(phi, log_phi);
    const vec barrier = (phi / TOP_PRECISION) * (phi / TOP_PRECISION);
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        double *z = predictors + i;
        vec top = vset(0), total = vset(0), y_total = vset(0), w = vload(r.weight + i);
        vmask counted = (vmask)(w > 0.0);
        vstore(z + last, top);
        for (int64_t at = 0; at < last; at += r.count) top = vmax(top, vload(z + at));
        for (int64_t at = 0; at < all; at += r.count)
            total += vexp_negative(vload(z + at) - top), y_total += vload(r.y + at + i);
        vec log_total = top + vlog_normal(total), y_unit = 1.0 / y_total;

        vec value = (double)(fr_arguments(r.family) - 1) * HALF_LOG_TWO_PI - whole.value + barrier;
        vec derivative = -whole.first, second = vset(0);
        for (int64_t at = 0; at < all; at += r.count) {
            vec log_p = vload(z + at) - log_total, p = vexp_negative(log_p);
            vec y = vload(r.y + at + i) * y_unit, log_y = vlog(y), u = log_p - log_y;
            /* y (1 - exp u) adds up to zero, and takes the rounding of u out of the sum. */
            vec excess = vselect((vmask)(u > 1.0), p - y, y * vexponentials(u).expm1);
            vec divergence = phi * vfma(y + excess, u, -excess);
            gamma_rest part = vgamma_rest(phi * p, log_phi + log_p);
            value += divergence + part.value + log_y;
            derivative += divergence + part.first;
            second += part.second;
            vstore(z + at, p * (phi * u - whole.first) + part.first); /* by log(phi p[k]) */
            vstore(r.spare + at + i, p);
            if (curvature) vstore(curvature + all + at + i, part.second);
        }
        for (int64_t at = 0; at < last; at += r.count) {
            vec p = vload(r.spare + at + i);
            vstore(z + at, vweigh(w, vload(z + at) - p * derivative));
            if (!curvature) continue;
            double *cross = curvature + all + at + i;
            vstore(curvature + at + i, vkeep(counted, p));
            vstore(cross, vweigh(w, vload(cross) - p * second));
        }
        vstore(z + last, vweigh(w, derivative + 2.0 * barrier));
        sum += vweigh(w, value);
        if (!curvature) continue;
        vstore(curvature + last + i, vweigh(w, phi + second));
        vstore(curvature + all + last + i, vweigh(w, second - whole.second + 4.0 * barrier));
    }
    return vsum(sum);
}

static void curvature_entry(const fr_loss_rows *rows, const double *p, int64_t k, int64_t l,
                            double *out) {
    const int64_t count = rows->count, last = fr_arguments(rows->family) - 1;
    const double *c = p + fr_arguments(rows->family) * count, *t = p + last * count;
    for (int64_t i = 0; i < count; i += LANES) {
        vec p_k = vload(p + k * count + i), c_k = vload(c + k * count + i);
        if (l < last) {
            vec other = vset(k == l) - vload(p + l * count + i);
            c_k = (c_k + vload(t + i) * p_k) * other - vload(c + l * count + i) * p_k;
        }
        vstore(out + i, c_k);
    }
}

static void curvature_product(const fr_loss_rows *rows, const double *p, double *u) {
    const int64_t count = rows->count, last = (fr_arguments(rows->family) - 1) * count;
    const double *c = p + last + count;
    for (int64_t i = 0; i < count; i += LANES) {
        vec by_p = vset(0), by_c = vset(0), t = vload(p + last + i), own = vload(u + last + i);
        for (int64_t at = i; at < last; at += count)
            by_p += vload(p + at) * vload(u + at), by_c += vload(c + at) * vload(u + at);
        for (int64_t at = i; at < last; at += count) {
            vec apart = vload(u + at) - by_p;
            vstore(u + at, vload(c + at) * (apart + own) + vload(p + at) * (t * apart - by_c));
        }
        vstore(u + last + i, by_c + vload(c + last + i) * own);
    }
}

/* The precision starts from the method of moments. */
static fr_loss_traits start(fr_family family, double *share, double mean_square) {
    const int64_t shares = fr_arguments(family);
    double squares = 0;
    for (int64_t k = 0; k < shares; k++) {
        squares += share[k] * share[k];
        share[k] = log(share[k] / share[shares - 1]);
    }
    share[shares - 1] = log(fmax((1 - mean_square) / fmax(mean_square - squares, 1e-12), 1e-3));
    return (fr_loss_traits){.negligible = 1e-16, .nonconvex = true};
}

const fr_loss FR_KERNELS(fr_dirichlet_loss) = {.more_curvature = 1,
                                               .evaluate = evaluate,
                                               .curvature_entry = curvature_entry,
                                               .curvature_product = curvature_product,
                                               .start = start};

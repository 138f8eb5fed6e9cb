#include "predict/predict.h"
#include "linalg/kernels.h"
#include "simd/elementary.h"

static void softmax(int64_t count, int64_t outputs, double *z) {
    for (int64_t i = 0, end = count * outputs; i < count; i += LANES) {
        vexponentiate(z + i, outputs, count);
        vec total = vset(0);
        for (int64_t at = i; at < end; at += count) total += vload(z + at);
        const vec inverse = 1.0 / total;
        for (int64_t at = i; at < end; at += count) vstore(z + at, vload(z + at) * inverse);
    }
}

static void log_softmax(int64_t count, int64_t outputs, double *z) {
    for (int64_t i = 0, end = count * outputs; i < count; i += LANES) {
        vec top = vload(z + i), ties = vset(-1), rest = vset(0);
        for (int64_t at = i; at < end; at += count) top = vmax(top, vload(z + at));
        /* Leaving the top's 1 out of the sum keeps the digits of a log near zero. */
        for (int64_t at = i; at < end; at += count) {
            vec below = vload(z + at) - top;
            ties += vkeep((vmask)(below == 0.0), vset(1));
            rest += vkeep((vmask)(below < 0.0), vexp_negative(below));
        }
        vec log_total = vlog1p_positive(ties + rest);
        for (int64_t at = i; at < end; at += count)
            vstore(z + at, (vload(z + at) - top) - log_total);
    }
}

static void log_logistic(int64_t count, double *z) {
    for (int64_t i = 0; i < count; i += LANES) vstore(z + i, -vsoftplus(-vload(z + i)));
}

static void two_classes(int64_t count, double *z) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec odds = vload(z + count + i), e = vexp_negative(-vabs(odds));
        vec larger = 1.0 / (1.0 + e), smaller = e * larger;
        vstore(z + i, vselect((vmask)(odds > 0.0), smaller, larger));
        vstore(z + count + i, vselect((vmask)(odds > 0.0), larger, smaller));
    }
}

/* The log odds that class k beats another. */
FR_INLINE vec odds_for(const double *z, int64_t count, int64_t classes, int64_t k, int64_t other) {
    int64_t a = fr_min(k, other), b = fr_max(k, other);
    vec odds = vload(z + (a * classes - a * (a + 1) / 2 + b - a - 1) * count);
    return k == b ? odds : -odds;
}

static void votes(int64_t count, int64_t classes, const double *z, double *out) {
    for (int64_t k = 0; k < classes; k++) {
        for (int64_t i = 0; i < count; i += LANES) {
            vec won = vset(0), total = vset(0);
            for (int64_t other = 0; other < classes; other++) {
                if (other == k) continue;
                vec odds = odds_for(z + i, count, classes, k, other);
                won += vkeep(k < other ? (vmask)(odds >= 0.0) : (vmask)(odds > 0.0), vset(1));
                total += odds;
            }
            vstore(out + k * count + i, won + total / (3.0 * (vabs(total) + 1.0)));
        }
    }
}

static void coupled(int64_t count, int64_t classes, const double *z, double *out) {
    for (int64_t k = 0; k < classes; k++) {
        for (int64_t i = 0; i < count; i += LANES) {
            vec worst = vset(0);
            for (int64_t other = 0; other < classes; other++) {
                if (other != k) worst = vmin(worst, odds_for(z + i, count, classes, k, other));
            }
            vec total = vexp_negative(worst);
            for (int64_t other = 0; other < classes; other++) {
                if (other != k)
                    total += vexp_negative(worst - odds_for(z + i, count, classes, k, other));
            }
            vstore(out + k * count + i, worst - vlog_normal(total));
        }
    }
}

static void store_best(int64_t count, int64_t outputs, const double *z, int64_t rows,
                       int64_t *out) {
    for (int64_t i = 0; i < rows; i += LANES) {
        vec top = vload(z + i);
        vmask best = {0};
        for (int64_t k = 1; k < outputs; k++) {
            vec value = vload(z + k * count + i);
            best = (vmask)vselect((vmask)(value > top), (vec)((vmask){0} + k), (vec)best);
            top = vmax(top, value);
        }
        if (i + LANES <= rows)
            memcpy(out + i, &best, sizeof best);
        else
            for (int64_t l = 0; i + l < rows; l++) out[i + l] = best[l];
    }
}

static void store(int64_t count, int64_t outputs, const double *z, int64_t rows, double *out) {
    if (outputs == 1)
        fr_copy(z, out, rows);
    else if (outputs == 2)
        for (int64_t i = 0; i < rows; i++) out[2 * i] = z[i], out[2 * i + 1] = z[count + i];
    else
        FR_KERNELS(fr_linalg).transpose(z, count, out, outputs, outputs, rows);
}

const fr_output_kernels FR_KERNELS(fr_outputs) = {softmax, log_softmax, log_logistic, two_classes,
                                                  votes,   coupled,     store_best,   store};

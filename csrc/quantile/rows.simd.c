#include "quantile/rows.h"
#include "simd/vector.h"

static double residuals(const fr_interior_rows *rows, const double *y, const double *z) {
    vec size = vset(0);
    for (int64_t i = 0; i < rows->count; i += LANES) {
        const vec residual = vweigh(vload(rows->weight + i), vload(y + i) - vload(z + i));
        vstore(rows->residual + i, residual);
        size += vabs(residual);
    }
    return vsum(size);
}

/* mu / above + mu / below = 1 and above - below = residual, solved without cancellation. */
static void centre(const fr_interior_rows *rows, double mu) {
    for (int64_t i = 0; i < rows->count; i += LANES) {
        const vec residual = vload(rows->residual + i), ratio = vabs(residual) / mu;
        const vec lesser = mu + 2 * mu / (vsqrt(ratio * ratio + 4.0) + ratio);
        const vec above = lesser + vmax(residual, vset(0));
        const vec below = lesser + vmax(-residual, vset(0));
        vstore(rows->above + i, above), vstore(rows->from_high + i, mu / above);
        vstore(rows->below + i, below), vstore(rows->from_low + i, mu / below);
        vstore(rows->above_step + i, vset(0)), vstore(rows->below_step + i, vset(0));
        vstore(rows->dual_step + i, vset(0));
    }
}

typedef struct {
    vec above, below, from_low, from_high;
} point;

FR_INLINE point point_at(const fr_interior_rows *rows, int64_t i) {
    return (point){vload(rows->above + i), vload(rows->below + i), vload(rows->from_low + i),
                   vload(rows->from_high + i)};
}

static void advance(const fr_interior_rows *given, fr_step_lengths lengths, double quantile,
                    double *curvature, double *dual, double *right_side) {
    const fr_interior_rows rows = *given; /* a copy, which the stores cannot alias */
    for (int64_t i = 0; i < rows.count; i += LANES) {
        point p = point_at(&rows, i);
        const vec dual_step = vload(rows.dual_step + i) * lengths.dual;
        p.above += vload(rows.above_step + i) * lengths.primal;
        p.below += vload(rows.below_step + i) * lengths.primal;
        p.from_low += dual_step, p.from_high -= dual_step;
        vstore(rows.above + i, p.above), vstore(rows.below + i, p.below);
        vstore(rows.from_low + i, p.from_low), vstore(rows.from_high + i, p.from_high);

        const vec weight = vload(rows.weight + i);
        const vec scaling =
            p.from_low * p.from_high / vfma(p.above, p.from_low, p.below * p.from_high);
        vstore(rows.scaling + i, scaling);
        vstore(curvature + i, weight * weight * scaling);
        /* Read from the nearer end, so that a tiny quantile keeps its digits. */
        vstore(dual + i, weight * vselect((vmask)(p.from_low < p.from_high),
                                          p.from_low + (quantile - 1), quantile - p.from_high));
        vstore(right_side + i, weight * scaling * vload(rows.residual + i));
    }
}

/* Newton's step for above = above_aim and below = below_aim, where the aims are the wanted products
 * over the present from_high and from_low. */
FR_INLINE void take_step(bool corrector, const fr_interior_rows *given, const double *z,
                         fr_correction correction, double *centring, double *second_order,
                         double *statistics) {
    const fr_interior_rows rows = *given;
    vec primal_rate = vset(0), dual_rate = vset(0), sums[4] = {0};
    for (int64_t i = 0; i < rows.count; i += LANES) {
        const point p = point_at(&rows, i);
        const vec scaling = vload(rows.scaling + i), per_both = 1.0 / (p.from_low * p.from_high);
        const vec per_low = per_both * p.from_high, per_high = per_both * p.from_low;
        vec above_aim = vset(0), below_aim = vset(0);
        if (corrector) {
            const vec dual_step = vload(rows.dual_step + i) * correction.share;
            above_aim = (correction.mu + vload(rows.above_step + i) * dual_step) * per_high;
            below_aim = (correction.mu - vload(rows.below_step + i) * dual_step) * per_low;
        }
        const vec residual =
            vload(rows.residual + i) - vweigh(vload(rows.weight + i), vload(z + i));
        const vec dual_step = scaling * (residual - above_aim + below_aim);
        const vec high_share = dual_step * per_high, low_share = dual_step * per_low;
        const vec above_step = vfma(p.above, high_share - 1.0, above_aim);
        const vec below_step = vfma(p.below, -low_share - 1.0, below_aim);
        vstore(rows.above_step + i, above_step), vstore(rows.below_step + i, below_step);
        vstore(rows.dual_step + i, dual_step);

        dual_rate = vmax(dual_rate, vmax(high_share, -low_share));
        if (corrector) {
            const vec fall = vmax(-above_step * p.below, -below_step * p.above);
            primal_rate = vmax(primal_rate, fall / (p.above * p.below));
        } else {
            primal_rate = vmax(primal_rate, 1.0 + vmax(-high_share, low_share));
            const vec scale = vload(rows.weight + i) * scaling;
            vstore(centring + i, scale * (per_low - per_high));
            vstore(second_order + i, -scale * vfma(above_step, high_share, below_step * low_share));
        }
        sums[0] += vfma(p.above, p.from_high, p.below * p.from_low);
        sums[1] += vfma(above_step, p.from_high, below_step * p.from_low);
        sums[2] += (p.below - p.above) * dual_step;
        sums[3] += (below_step - above_step) * dual_step;
    }
    statistics[FR_STEP_PRIMAL_RATE] =
        vlargest(vmax(primal_rate, vset(statistics[FR_STEP_PRIMAL_RATE])));
    statistics[FR_STEP_DUAL_RATE] = vlargest(vmax(dual_rate, vset(statistics[FR_STEP_DUAL_RATE])));
    for (int k = 0; k < 4; k++) statistics[FR_STEP_GAP + k] += vsum(sums[k]);
}

static void predict(const fr_interior_rows *rows, const double *z, double *centring,
                    double *second_order, double *statistics) {
    take_step(false, rows, z, (fr_correction){0}, centring, second_order, statistics);
}

static void correct(const fr_interior_rows *rows, const double *z, fr_correction correction,
                    double *statistics) {
    take_step(true, rows, z, correction, NULL, NULL, statistics);
}

const fr_interior_kernels FR_KERNELS(fr_interior) = {residuals, centre, advance, predict, correct};

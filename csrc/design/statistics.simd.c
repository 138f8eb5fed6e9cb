#include "design/statistics_view.h"

#include <math.h>

FR_INLINE void store_statistics(double *table, int64_t columns, int64_t j, statistics s) {
    const vec rows[] = {s.weight, s.mean, s.deviation, s.low, s.high, s.stored};
    FR_UNROLL for (int k = 0; k < FR_STATISTICS; k++)
        vstore_some(table + k * columns + j, columns - j, rows[k]);
}

FR_INLINE statistics together(statistics a, statistics b) {
    vec weight = a.weight + b.weight, total = vselect((vmask)(weight > 0.0), weight, vset(1));
    vec kept = a.weight / total, added = b.weight / total, gap = b.mean - a.mean;
    vmask has_a = (vmask)(kept > 0.0), has_b = (vmask)(added > 0.0);
    return (statistics){
        weight,
        a.mean + added * gap,
        vlength(kept, a.deviation, added, b.deviation, kept * added, vkeep(has_a & has_b, gap)),
        vmin(vselect(has_a, a.low, b.low), vselect(has_b, b.low, a.low)),
        vmax(vselect(has_a, a.high, b.high), vselect(has_b, b.high, a.high)),
        a.stored + b.stored};
}

static void merge(const double *earlier, double least_weight, const double *later, int64_t columns,
                  double *both) {
    for (int64_t j = 0; j < columns; j += LANES) {
        statistics s = statistics_at(earlier, columns, j);
        vec zeros = vkeep(vfirst(columns - j), vmax(least_weight - s.weight, vset(0)));
        if (vsum(zeros) > 0) {
            s = together(s, (statistics){.weight = zeros});
            s.weight = vset(least_weight);
        }
        store_statistics(both, columns, j, together(s, statistics_at(later, columns, j)));
    }
}

static bool divisors(const double *table, int64_t columns, fr_scaling method, double *out,
                     double *means) {
    vec check = vset(0);
    for (int64_t j = 0; j < columns; j += LANES) {
        statistics s = statistics_at(table, columns, j);
        vec size = spread_of(s);
        if (method == FR_BY_RANGE) { /* rows of tiny weight count in full here */
            vec range = s.high - s.low;
            size = vkeep((vmask)(size != 0.0) | (vmask)(range > 1e-14 * vabs(s.mean)), range);
        }
        if (method == FR_BY_MAGNITUDE) size = vmax(-s.low, s.high);
        check += 0.0 * size;
        vstore_some(out + j, columns - j, vselect((vmask)(size > 0.0), size, vset(1)));
        vstore_some(means + j, columns - j, vselect((vmask)(s.weight > 0.0), s.mean, vset(NAN)));
    }
    return vsum(check) == 0;
}

const fr_statistics_kernels FR_KERNELS(fr_statistics) = {merge, divisors};

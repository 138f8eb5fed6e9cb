#include "design/statistics_view.h"

#include <math.h>

static void merge(const double *earlier, double least_weight, const double *later, int64_t columns,
                  double *both) {
    for (int64_t j = 0; j < columns; j += LANES) {
        statistics s = with_zeros(statistics_at(earlier, columns, j), least_weight);
        store_statistics(both, columns, j, merged_statistics(s, statistics_at(later, columns, j)));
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

#include "sgd/coordinates.h"
#include "design/statistics_view.h"

/* With fewer values than this, a column's deviation may be far too low. */
static const double FEW_VALUES = 20;

static double choose(const fr_sgd_columns *all, const fr_sgd_columns *latest, bool intercept,
                     double penalty_size, double *standardisation) {
    const int64_t columns = all->columns;
    vec dimension = vset(0);
    for (int64_t j = 0, left = columns; left > 0; j += LANES, left -= LANES) {
        statistics s = statistics_at(all->table, columns, j);
        vmask centred = vfirst(intercept ? LANES : 0);
        vec frequency = vset(1), presence = vset(1), size = spread_of(s), rarity = vset(1);
        if (latest) {
            centred &= (vmask)(s.stored == all->rows);
            frequency = vmax(s.stored, vset(1)) / all->rows;
            presence = statistics_at(latest->table, columns, j).stored / (latest->rows * frequency);
            /* Unit variance would make a rare column's entries so large that all steps must be
             * tiny. */
            rarity = vsqrt(vsqrt(frequency));
        }
        if (latest || !intercept) size = vselect(centred, size, vhypot(s.mean, s.deviation));
        vec penalised_size = vhypot(size, vset(penalty_size));
        vec scale = vselect((vmask)(penalised_size > 1e-300), rarity / penalised_size, vset(1));
        dimension += (size * scale) * (size * scale) * presence;
        vstore_some(standardisation + j, left, vkeep(centred, s.mean));
        vstore_some(standardisation + columns + j, left, scale);
        vstore_some(standardisation + 2 * columns + j, left, frequency);
    }
    return vsum(dimension);
}

static void cap_scales(double *standardisation, int64_t columns, double decay) {
    for (int64_t j = 0, left = columns; left > 0; j += LANES, left -= LANES) {
        vec limit = vsqrt(vload_some(standardisation + 2 * columns + j, left) * (1 / decay));
        vstore_some(standardisation + columns + j, left,
                    vmin(limit, vload_some(standardisation + columns + j, left)));
    }
}

static void shrink_early(const fr_sgd_columns *before, const fr_sgd_columns *now, bool sparse,
                         int64_t outputs, double *coef) {
    const int64_t columns = now->columns;
    if (!sparse && before->rows >= FEW_VALUES) return;
    for (int64_t j = 0, left = columns; left > 0; j += LANES, left -= LANES) {
        statistics a = statistics_at(before->table, columns, j);
        statistics b = statistics_at(now->table, columns, j);
        vec earlier = sparse ? a.stored : vset(before->rows);
        vec later = sparse ? b.stored : vset(now->rows);
        /* Of the sizes of the values that were stored. */
        vec ratio = a.deviation / b.deviation *
                    vsqrt(a.weight / b.weight * (vmax(later, vset(1)) / vmax(earlier, vset(1))));
        vmask misled = (vmask)(earlier < FEW_VALUES) & (vmask)(ratio > 0.0) & (vmask)(ratio < 0.5);
        vec share = vkeep(misled, 1.0 - 2.0 * ratio);
        if (vsum(share) == 0) continue;
        for (double *row = coef; row < coef + outputs * (1 + columns); row += 1 + columns) {
            vec slopes = vload_some(row + 1 + j, left), excess = slopes * share;
            vstore_some(row + 1 + j, left, slopes - excess);
            *row += vsum(excess * a.mean);
        }
    }
}

const fr_coordinate_kernels FR_KERNELS(fr_coordinates) = {choose, cap_scales, shrink_early};

#include "sgd/coordinates.h"
#include "design/statistics_view.h"
#include "runtime/parallel.h"

/* With fewer values than this, a column's deviation may be far too low. */
static const double FEW_VALUES = 20;

enum { BLOCK = 256 };                 /* columns, whose past is fetched in one go */
static const double COLUMN_WORK = 40; /* cycles */

/* Writes the axes of the columns from j on, and returns their parts of the dimension. */
FR_INLINE vec choose_axes(const fr_sgd_survey *s, int64_t j, statistics all, vec batch_stored) {
    const double rows = s->past_rows + s->batch_rows;
    vmask centred = vfirst(s->intercept ? LANES : 0);
    vec frequency = vset(1), presence = vset(1), size = spread_of(all), rarity = vset(1);
    if (s->sparse) {
        centred &= (vmask)(all.stored == rows);
        frequency = vmax(all.stored, vset(1)) / rows;
        presence = batch_stored / (s->batch_rows * frequency);
        /* Unit variance would make a rare column's entries so large that all steps must be tiny. */
        rarity = vsqrt(vsqrt(frequency));
    }
    if (s->sparse || !s->intercept) size = vselect(centred, size, vhypot(all.mean, all.deviation));
    const vec penalised_size = vhypot(size, vset(s->penalty_size));
    const vec scale = vselect((vmask)(penalised_size > 1e-300), rarity / penalised_size, vset(1));
    vstore_some(s->axes + j, s->columns - j, vkeep(centred, all.mean));
    vstore_some(s->axes + s->columns + j, s->columns - j, scale);
    vstore_some(s->axes + 2 * s->columns + j, s->columns - j, frequency);
    return (size * scale) * (size * scale) * presence;
}

/* Shrinks the slopes from j on whose columns have proved more than twice as wide as their first
 * few values were. Adds to `intercepts` what makes up for that. */
FR_INLINE void shrink_early(const fr_sgd_survey *s, int64_t j, statistics past, statistics all,
                            double *intercepts) {
    const vec earlier = s->sparse ? past.stored : vset(s->past_rows);
    const vec later = s->sparse ? all.stored : vset(s->past_rows + s->batch_rows);
    const vmask few = (vmask)(earlier < FEW_VALUES);
    if (!vlanes_set(few)) return;
    /* Of the sizes of the values that were stored. */
    const vec ratio =
        past.deviation / all.deviation *
        vsqrt(past.weight / all.weight * (vmax(later, vset(1)) / vmax(earlier, vset(1))));
    const vmask misled = few & (vmask)(ratio > 0.0) & (vmask)(ratio < 0.5);
    for (int64_t k = 0; vlanes_set(misled) && k < s->coef_rows; k++) {
        double *at = s->coef + k * (1 + s->columns) + 1 + j;
        const vec slopes = vload_some(at, s->columns - j);
        const vec excess = slopes * vkeep(misled, 1.0 - 2.0 * ratio);
        vstore_some(at, s->columns - j, slopes - excess);
        intercepts[k] += vsum(excess * past.mean);
    }
}

/* The sums are the dimension, and then what each row's intercept gains. */
static void survey_block(void *context, int64_t block, double *sums, double *scratch) {
    (void)scratch;
    const fr_sgd_survey s = *(const fr_sgd_survey *)context;
    const int64_t first = block * BLOCK, count = fr_min(BLOCK, s.columns - first);
    double past[FR_STATISTICS * BLOCK];
    for (int64_t j = 0; s.past && j < count; j++) {
        const double *from =
            s.past + (s.places ? s.places[first + j] : first + j) * s.column_stride;
        FR_UNROLL for (int k = 0; k < FR_STATISTICS; k++) past[k * count + j] =
            from[k * s.statistic_stride];
    }
    vec dimension = vset(0);
    for (int64_t j = first; j < first + count; j += LANES) {
        const statistics batch = statistics_at(s.table, s.columns, j);
        statistics all = batch;
        if (s.past) {
            const statistics before = statistics_at(past, count, j - first);
            all = merged_statistics(with_zeros(before, s.past_weight), batch);
            if (s.coef_rows) shrink_early(&s, j, before, all, sums + 1);
        }
        store_statistics(s.table, s.columns, j, all);
        dimension += choose_axes(&s, j, all, batch.stored);
    }
    sums[0] += vsum(dimension);
}

static fr_status survey(fr_run *run, fr_sgd_survey *s) {
    const fr_sum sum = {.terms = fr_ceil_div(s->columns, BLOCK),
                        .size = 1 + s->coef_rows,
                        .term_work = COLUMN_WORK * BLOCK,
                        .context = s,
                        .add = survey_block};
    double *sums = fr_doubles(run, sum.size);
    FR_TRY(run->status);
    FR_TRY(fr_parallel_sum(run, &sum, sums));
    s->dimension = sums[0];
    for (int64_t k = 0; k < s->coef_rows; k++) s->coef[k * (1 + s->columns)] += sums[1 + k];
    return FR_OK;
}

const fr_coordinate_kernels FR_KERNELS(fr_coordinates) = {survey};

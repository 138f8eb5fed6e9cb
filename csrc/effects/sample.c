#include "effects/sample.h"
#include "runtime/parallel.h"

#include <stdlib.h>
#include <string.h>

/* Sums over the kept rows of one level. */
typedef struct {
    int64_t rows;
    int64_t row_sum; /* of their indices, which names the row once only one is left */
    int64_t end_sum; /* of `ends`, which equals the rows in size if all are at one end */
} tally;

typedef struct {
    const fr_effect_rows *given;
    uint8_t *fates;
    tally *tallies, **by_factor;
    int64_t *singles, single_count; /* a stack of the levels that have one row left */
} dropping;

static void count_factor(void *context, int64_t f, int thread) {
    (void)thread;
    const dropping *d = context;
    const fr_effect_rows r = *d->given;
    const int32_t *codes = r.factors[f].codes;
    const uint8_t *fates = d->fates;
    tally *tallies = d->by_factor[f];
    for (int64_t i = 0; i < r.rows; i++) {
        if (fates[i]) continue;
        tally *t = tallies + codes[i];
        t->rows++, t->row_sum += i;
        if (r.ends) t->end_sum += r.ends[i];
    }
}

static void drop(dropping *d, int64_t row, fr_row_fate fate) {
    const fr_effect_rows *r = d->given;
    d->fates[row] = (uint8_t)fate;
    for (int64_t f = 0; f < r->count; f++) {
        tally *t = d->by_factor[f] + r->factors[f].codes[row];
        t->rows--, t->row_sum -= row, t->end_sum -= r->ends ? r->ends[row] : 0;
        if (t->rows == 1) d->singles[d->single_count++] = t - d->tallies;
    }
}

static bool is_separated(const tally *t) { return t->rows > 0 && llabs(t->end_sum) == t->rows; }

static void drop_separated(dropping *d) {
    const fr_effect_rows *r = d->given;
    for (int64_t f = 0; f < r->count; f++) {
        for (int64_t i = 0; i < r->rows; i++) {
            if (!d->fates[i] && is_separated(d->by_factor[f] + r->factors[f].codes[i]))
                drop(d, i, FR_ROW_SEPARATED);
        }
    }
}

/* Dropping one singleton may make others, which join the stack, so a chain takes linear time. */
static void drop_singletons(dropping *d) {
    const double *repeats = d->given->repeats;
    while (d->single_count) {
        const tally *t = d->tallies + d->singles[--d->single_count];
        if (t->rows == 1 && !(repeats && repeats[t->row_sum] > 1))
            drop(d, t->row_sum, FR_ROW_SINGLETON);
    }
}

static bool any_separated(const dropping *d, int64_t levels) {
    for (int64_t k = 0; d->given->ends && k < levels; k++) {
        if (is_separated(d->tallies + k)) return true;
    }
    return false;
}

fr_status fr_drop_exact_fits(fr_run *run, const fr_effect_rows *r, uint8_t *fates, int64_t *sizes) {
    int64_t levels = 0;
    for (int64_t f = 0; f < r->count; f++) levels += r->factors[f].levels;
    fr_allocation *mark = fr_mark(run);
    dropping d = {.given = r,
                  .fates = fates,
                  .tallies = fr_alloc(run, levels, sizeof *d.tallies),
                  .by_factor = fr_alloc(run, r->count, sizeof *d.by_factor),
                  .singles = fr_alloc_unset(run, levels, sizeof *d.singles)};
    FR_TRY(run->status);
    for (int64_t f = 0, first = 0; f < r->count; first += r->factors[f++].levels)
        d.by_factor[f] = d.tallies + first;
    FR_TRY(fr_parallel_for(run, r->count, 3 * (double)(r->count * r->rows), count_factor, &d));
    for (int64_t k = 0; k < levels; k++) {
        if (d.tallies[k].rows == 1) d.singles[d.single_count++] = k;
    }
    for (bool separated = any_separated(&d, levels); separated || d.single_count;
         separated = any_separated(&d, levels)) {
        if (separated) drop_separated(&d);
        drop_singletons(&d);
        FR_TRY(fr_poll(run));
    }
    for (int64_t k = 0; k < levels; k++) sizes[k] = d.tallies[k].rows;
    fr_release(run, mark);
    return FR_OK;
}

bool fr_is_nested(fr_factor_codes factor, const int32_t *clusters, int64_t rows,
                  const uint8_t *fates, int32_t *scratch) {
    memset(scratch, -1, (size_t)factor.levels * sizeof *scratch);
    for (int64_t i = 0; i < rows; i++) {
        if (fates[i]) continue;
        int32_t *cluster = scratch + factor.codes[i];
        if ((*cluster >= 0) & (*cluster != clusters[i])) return false;
        *cluster = clusters[i];
    }
    return true;
}

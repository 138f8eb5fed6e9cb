#include "design/columns.h"
#include "design/formats.h"
#include "design/task.h"
#include "linalg/kernels.h"

#include <float.h>
#include <math.h>

enum { GUESS_ROWS = 16 }; /* enough to put the shift within a column's usual values */
enum { MOST_ROUNDS = 4 }; /* two to mend a scale and a shift, and one to spare before the last */
enum { MOMENTS = 5, TOTALS = 3 }; /* the sums for each column, and for all */
/* A mean whose square is this many variances from the shift costs the variance four digits. */
static const double FAR_MEAN = 1e4;
static const double LARGEST_RANGE = 1e100; /* and its inverse the least, for squares to be summed */

double fr_input_rounding(const fr_design *x) { return x->float32 ? FLT_EPSILON : DBL_EPSILON; }

fr_status fr_no_standardisation(fr_run *run, int64_t columns, fr_standardisation *standardisation) {
    *standardisation = (fr_standardisation){.shift = fr_doubles(run, 2 * fr_padded(columns))};
    FR_TRY(run->status);
    standardisation->scale = standardisation->shift + fr_padded(columns);
    for (int64_t j = 0; j < columns; j++) standardisation->scale[j] = 1;
    return FR_OK;
}

int64_t fr_spread_rows(const fr_data *data, int64_t *rows, int64_t wanted) {
    int64_t count = 0, n = data->x->remote ? data->x->remote->rows_here : data->x->rows;
    for (int64_t k = 0, i = 0; k < wanted; k++) {
        i = fr_max(i, k * n / wanted);
        while (i < n && data->weights && !(data->weights[i] > 0)) i++;
        if (i < n) rows[count++] = i++;
    }
    if (count == 0) rows[count++] = 0;
    return count;
}

fr_status fr_guess_standardisation(fr_run *run, const fr_data *data, bool centre,
                                   fr_standardisation *standardisation) {
    const fr_design *x = data->x;
    FR_TRY(fr_no_standardisation(run, x->columns, standardisation));
    if (x->ops->sparse) return FR_OK;
    fr_allocation *mark = fr_mark(run);
    int64_t width = fr_padded(x->columns), rows[GUESS_ROWS];
    int64_t count = fr_spread_rows(data, rows, GUESS_ROWS);
    double *first = fr_doubles(run, 3 * width);
    FR_TRY(run->status);
    double *row = first + width, *range = row + width;
    if (centre) x->ops->row(x, rows[0], first);
    for (int64_t k = 0; k < count; k++) {
        x->ops->row(x, rows[k], row);
        for (int64_t j = 0; j < x->columns; j++) {
            double d = row[j] - first[j];
            standardisation->shift[j] += d;
            range[j] = fabs(d) > range[j] ? fabs(d) : range[j];
        }
    }
    for (int64_t j = 0; j < x->columns; j++) {
        standardisation->shift[j] =
            centre ? first[j] + standardisation->shift[j] / (double)count : 0;
        if (isnan(standardisation->shift[j])) standardisation->shift[j] = 0;
        double size = range[j] > 0 ? range[j] : fabs(first[j]);
        if (size > 0) standardisation->scale[j] = fr_unit_for(size);
    }
    standardisation->shifted = centre;
    fr_release(run, mark);
    return FR_OK;
}

/* The sum holds the two moments that merge by maximum, those that add, the missing weights if they
 * are wanted, and then the totals. Sparse entries come in no order, so for them each column's
 * moments lie side by side. */
typedef struct {
    int64_t width, size;
    bool skip_nan, by_column;
} layout;

static fr_moments moments_in(double *sum, const layout *l) {
    const int64_t apart = l->by_column ? 1 : l->width;
    return (fr_moments){.above = sum,
                        .below = sum + apart,
                        .sum = sum + 2 * apart,
                        .squares = sum + 3 * apart,
                        .stored = sum + 4 * apart,
                        .missing = l->skip_nan ? sum + MOMENTS * apart : NULL,
                        .stride = l->by_column ? MOMENTS + l->skip_nan : 1};
}

static void add_moments(void *context, fr_block *block, double *sum) {
    int64_t rows = block->rows;
    fr_moments moments = moments_in(sum, context);
    block->x->ops->moments(block, &moments);
    double *totals = sum + ((const layout *)context)->size - TOTALS;
    totals[0] += block->weighted ? fr_block_sum(block, block->weight) : (double)rows;
    totals[1] += block->weighted ? fr_dot(block->weight, block->weight, rows) : (double)rows;
    if (block->weighted && block->x->ops->sparse) {
        for (int64_t i = 0; i < block->rows; i++) rows -= !(block->weight[i] > 0);
    }
    totals[2] += (double)rows;
}

/* b if either is NaN. fmax is a call. */
static inline double greater(double a, double b) { return a > b ? a : b; }

static void merge_moments(void *context, double *total, double *part) {
    const layout *l = context;
    const fr_moments to = moments_in(total, l), from = moments_in(part, l);
    for (int64_t at = 0; at < l->width * to.stride; at += to.stride) {
        to.above[at] = greater(from.above[at], to.above[at]), from.above[at] = 0;
        to.below[at] = greater(from.below[at], to.below[at]), from.below[at] = 0;
    }
    fr_axpy(1, part, total, l->size);
}

static void carry_layout(fr_message *message, void *context) {
    layout *l = fr_carry_room(message, context, sizeof *l);
    FR_CARRY(message, l->width), FR_CARRY(message, l->size), FR_CARRY(message, l->skip_nan);
    FR_CARRY(message, l->by_column);
}

const fr_remote_task fr_column_tasks[] = {{add_moments, merge_moments, carry_layout}, {0}};

/* Sets the statistics of column j, and improves its shift and scale. Returns whether the old ones
 * cost it digits, so that the pass must be repeated. */
static bool read_column(const fr_design *x, const fr_moments *m, bool may_shift, int64_t j,
                        fr_columns *c) {
    const int64_t at = j * m->stride;
    double *shift = &c->standardisation.shift[j], *scale = &c->standardisation.scale[j];
    double range = greater(m->above[at], m->below[at]), scaled_range = range * *scale;
    if (range > 0 && !(scaled_range > 1 / LARGEST_RANGE && scaled_range < LARGEST_RANGE)) {
        *scale = fr_unit_for(range);
        return true;
    }
    double weight = c->weight - (m->missing ? m->missing[at] : 0);
    if (c->low) {
        c->low[j] = *shift - m->below[at], c->high[j] = *shift + m->above[at];
        c->stored[j] = m->stored[at];
        c->present[j] = weight > 1e-12 * c->weight ? weight : 0; /* the rest is rounding */
        if (!c->present[j]) return false;
    }
    double offset = m->sum[at] / weight;
    double variance = greater(m->squares[at] / weight - offset * offset, 0);
    bool far = offset * offset > FAR_MEAN * variance;
    c->deviation[j] = sqrt(variance) / *scale;
    offset /= *scale;
    c->mean[j] = *shift + offset;
    c->radius[j] = greater(m->above[at] - offset, m->below[at] + offset);
    /* Shifting a sparse column slows every product, so it is done only where it saves digits. */
    bool moved = may_shift && (far || !x->ops->sparse) && c->mean[j] != *shift;
    if (moved) *shift = c->mean[j], c->standardisation.shifted = true;
    if (range > 0) *scale = fr_unit_for(moved ? c->radius[j] + range * 1e-16 : range);
    /* A guess that met NaN may lie outside the column, which hides the nearer extreme. */
    return moved && (far || (m->missing && !(m->above[at] > 0 && m->below[at] > 0)));
}

fr_status fr_take_columns(fr_run *run, const fr_columns *from, const int64_t *listed,
                          const fr_design *x, fr_columns *to) {
    *to = *from, to->x = x;
    double **arrays[] = {&to->standardisation.shift, &to->standardisation.scale, &to->mean,
                         &to->deviation, &to->radius};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++) {
        double *own = fr_doubles(run, x->columns);
        FR_TRY(run->status);
        for (int64_t j = 0; j < x->columns; j++) own[j] = (*arrays[k])[listed ? listed[j] : j];
        *arrays[k] = own;
    }
    return FR_OK;
}

static fr_status measure(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                         fr_columns *c) {
    const fr_design *x = data->x;
    int64_t width = fr_padded(x->columns);
    layout l = {width, (MOMENTS + skip_nan) * width + TOTALS, skip_nan,
                !x->remote && x->ops == fr_sparse()};
    c->x = x, c->centred = centre;
    FR_TRY(fr_guess_standardisation(run, data, centre, &c->standardisation));
    c->mean = fr_doubles(run, 3 * width);
    fr_allocation *mark = fr_mark(run);
    double *sum = fr_doubles(run, l.size);
    FR_TRY(run->status);
    c->deviation = c->mean + width, c->radius = c->deviation + width;
    fr_pass pass = {.data = data,
                    .standardisation = &c->standardisation,
                    .outputs = 1,
                    .row_work = 2 * fr_products_work(x, 1),
                    .size = l.size,
                    .context = &l,
                    .visit = add_moments,
                    .merge = merge_moments,
                    .merge_work = l.by_column ? (double)l.size : 0};
    fr_moments m = moments_in(sum, &l);
    bool again = true;
    for (int round = 0; again && round < MOST_ROUNDS; round++) {
        FR_TRY(fr_run_pass(run, &pass, sum));
        const double *totals = sum + l.size - TOTALS;
        c->weight = totals[0], c->weight_squares = totals[1];
        again = false;
        for (int64_t j = 0, at = 0; j < x->columns; j++, at += m.stride) {
            again |=
                read_column(x, &m, centre && (!x->ops->sparse || m.stored[at] == totals[2]), j, c);
            if (!isfinite(c->mean[j] + m.above[at] + m.below[at]))
                return run->status = FR_NOT_FINITE;
        }
    }
    fr_release(run, mark);
    return FR_OK;
}

fr_status fr_measure_targets(fr_run *run, const fr_data *data, bool centre, fr_columns *columns) {
    fr_design y;
    fr_data targets = fr_targets_as_columns(data, &y);
    return fr_measure_columns(run, &targets, centre, columns);
}

fr_status fr_measure_columns(fr_run *run, const fr_data *data, bool centre, fr_columns *c) {
    if (data->measured && data->measured->x == data->x && data->measured->centred == centre)
        return fr_take_columns(run, data->measured, NULL, data->x, c);
    c->low = NULL;
    return measure(run, data, centre, false, c);
}

fr_status fr_describe_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              fr_columns *c) {
    int64_t columns = data->x->columns;
    c->low = fr_doubles(run, 4 * columns);
    FR_TRY(run->status);
    c->high = c->low + columns, c->present = c->high + columns, c->stored = c->present + columns;
    return measure(run, data, centre, skip_nan, c);
}

/* Stieltjes' procedure: each column's orthonormal polynomials over a sample of its values. Any
 * basis gives the same fit, so the sample affects only how well it is conditioned. */
#include "design/columns.h"
#include "linalg/kernels.h"
#include "polynomial/expansion.h"

#include <float.h>

/* The sample grows with the degree, so that every polynomial has many values between its roots. */
enum { SAMPLE_ROWS = 1024, ROWS_PER_DEGREE = 16 };

/* A polynomial with a smaller norm is not normalised, since products of it could overflow. */
static const double LEAST_NORM = 1e-100;

typedef struct {
    int64_t count, capacity;
    double *x, *weights, *distinct;
    fr_exact now, before;
} sample;

/* Adds a value to the list unless it is there already, but for its rounding. */
static bool add_if_new(double value, double *distinct, int64_t *count) {
    for (int64_t k = 0; k < *count; k++) {
        if (fabs(value - distinct[k]) <= 2 * DBL_EPSILON * fabs(distinct[k])) return false;
    }
    distinct[(*count)++] = value;
    return true;
}

/* Samples the column at `rows`, and at more if those have fewer than `wanted` distinct values.
 * Returns how many distinct values the sample has, up to `wanted`. */
static int64_t sample_column(const fr_data *data, int64_t column, const int64_t *rows,
                             int64_t count, int64_t wanted, sample *s) {
    const fr_design *x = data->x;
    int64_t found = 0;
    fr_zero(s->x, s->capacity), fr_zero(s->weights, s->capacity);
    for (s->count = 0; s->count < count; s->count++) {
        int64_t row = rows[s->count];
        s->x[s->count] = fr_entry(x, row, column);
        s->weights[s->count] = fr_weight_of(data, row);
        if (found < wanted) add_if_new(s->x[s->count], s->distinct, &found);
    }
    for (int64_t row = 0; found < wanted && row < x->rows; row++) {
        double weight = fr_weight_of(data, row);
        if (!(weight > 0) || !add_if_new(fr_entry(x, row, column), s->distinct, &found)) continue;
        s->x[s->count] = s->distinct[found - 1], s->weights[s->count++] = weight;
    }
    return found;
}

/* Makes the weights sum to 1 and the values span about 1; returns their scale. */
static double normalise(sample *s) {
    double range = 0, total = 0;
    for (int64_t i = 0; i < s->count; i++) {
        double step = fabs(s->x[i] - s->x[0]);
        range = step > range ? step : range, total += s->weights[i];
    }
    double scale = fr_unit_for(range > 0 ? range : s->x[0] != 0 ? fabs(s->x[0]) : 1);
    fr_scale(scale, s->x, s->x, s->count);
    fr_scale(1 / total, s->weights, s->weights, s->count);
    for (int64_t i = s->count; i < s->capacity; i++) s->x[i] = s->x[0];
    return scale;
}

/* A column with k distinct values has only k independent polynomials. The later ones are made zero,
 * unless `keep_all`: a penalty determines their coefficients even though the data do not. */
static void find_recurrence(sample *s, int64_t degree, int64_t distinct, bool keep_all,
                            fr_recurrence *steps) {
    const int64_t count = fr_padded(s->count);
    for (int64_t i = 0; i < count; i++)
        s->now.high[i] = 1, s->now.low[i] = s->before.high[i] = s->before.low[i] = 0;
    double *weighted = s->distinct, length = 1; /* of p_k before it is normalised */
    for (int64_t k = 0; k < degree; k++) {
        if (k >= distinct) {
            steps[k] = (fr_recurrence){steps[0].centre, 0, keep_all};
            continue;
        }
        for (int64_t i = 0; i < count; i++)
            weighted[i] = s->weights[i] * (s->x[i] - s->x[0]) * s->now.high[i];
        fr_recurrence r = {s->x[0] + fr_dot(weighted, s->now.high, count), k ? length : 0, 1};
        fr_expander()->step(r, s->x, count, s->now, s->before);
        fr_exact next = s->before;
        for (int64_t i = 0; i < count; i++) weighted[i] = s->weights[i] * next.high[i];
        length = sqrt(fr_dot(weighted, next.high, count));
        r.normaliser = k + 1 == distinct ? keep_all : length > LEAST_NORM ? 1 / length : 1;
        steps[k] = r;
        /* With x = 1, centre = 0 and beta = 0, a step only multiplies by its normaliser. */
        for (int64_t i = 0; i < count; i++) weighted[i] = 1;
        fr_expander()->step((fr_recurrence){0, 0, r.normaliser}, weighted, count, next, next);
        s->before = s->now, s->now = next;
    }
}

fr_status fr_choose_basis(fr_run *run, const fr_data *data, double alpha, const fr_basis *basis,
                          double *rounding) {
    const int64_t degree = basis->degree;
    int64_t count = fr_min(data->x->rows, SAMPLE_ROWS + ROWS_PER_DEGREE * degree);
    const int64_t capacity = fr_padded(count + degree + 1);
    fr_allocation *mark = fr_mark(run);
    int64_t *rows = fr_alloc_unset(run, count, sizeof *rows);
    double *a = fr_doubles(run, 7 * capacity);
    FR_TRY(run->status);
    sample s = {0,
                capacity,
                a,
                a + capacity,
                a + 2 * capacity,
                {a + 3 * capacity, a + 4 * capacity},
                {a + 5 * capacity, a + 6 * capacity}};
    count = fr_spread_rows(data, rows, count);
    for (int64_t j = 0; j < data->x->columns; j++) {
        FR_TRY(fr_poll(run));
        int64_t distinct = sample_column(data, j, rows, count, degree + 1, &s);
        fr_recurrence *steps = basis->steps + j * degree;
        basis->scales[j] = normalise(&s);
        find_recurrence(&s, degree, distinct, alpha > 0, steps);
        rounding[j] =
            fr_input_rounding(data->x) * (1 + fabs(steps[0].centre * steps[0].normaliser));
    }
    fr_release(run, mark);
    return FR_OK;
}

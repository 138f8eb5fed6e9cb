#include "sgd/outliers.h"
#include "design/formats.h"
#include "design/statistics.h"
#include "linalg/kernels.h"
#include "linalg/select.h"

#include <math.h>

enum {
    SAMPLE = 255,     /* rows, from which medians are taken */
    GLANCE = 32,      /* rows, which show whether the sample is worth taking */
    FEWEST = 8,       /* values, among which one can stand out */
    FEWEST_OTHERS = 5 /* values that differ from the median, and give a usual distance */
};
/* In usual distances: a deviation that shows outliers, and the distance of one. */
static const double INFLATED = 10, OUTLYING = 100;
/* A share s of the rows that holds half of a column's variance has squared z-scores of 1 / (2 s).
 * Above this, which is 1% of the rows, a column is looked at. */
static const double SUSPECT_SQUARE = 50;
/* If half of a column's stored values are under a tenth of their root mean square, their mean is
 * under 0.76 of it. Above this they are all alike, as most counts are. */
static const double ALIKE = 0.85;

typedef struct {
    int64_t column;
    double spread; /* the deviation; in sparse X, as if all rows stored the column */
    bool has_far_value;
    double median, usual;
} suspect;

typedef struct {
    fr_run *run;
    const fr_design *x;
    fr_row_set rows;
    suspect *suspects;
    int64_t count;
    int64_t *places; /* sparse: one more than each column's place among the suspects, or 0 */
} search;

static fr_status place_suspects(search *s) {
    if (!s->x->ops->sparse) return FR_OK;
    s->places = fr_alloc(s->run, s->x->columns, sizeof *s->places);
    for (int64_t k = 0; s->places && k < s->count; k++) s->places[s->suspects[k].column] = k + 1;
    return s->run->status;
}

/* Writes the row's value for suspect k to out[(k + 1) stride], unless sparse X stores none. Its
 * other values go to out[0], which is quicker than a branch. */
static void read_row(const search *s, int64_t row, double *out, int64_t stride) {
    const fr_design x = *s->x;
    for (int64_t k = 0; !x.ops->sparse && k < s->count; k++) {
        const int64_t at = row * x.row_stride + fr_column_start(&x, s->suspects[k].column);
        out[(k + 1) * stride] = fr_value_at(x.values, at, x.float32);
    }
    if (!x.ops->sparse) return;
    const int64_t *places = s->places, end = fr_index_at(x.starts, row + 1, x.long_indices);
    for (int64_t at = fr_index_at(x.starts, row, x.long_indices); at < end; at++)
        out[places[fr_index_at(x.indices, at, x.long_indices)] * stride] =
            fr_value_at(x.values, at, x.float32);
}

/* `size` values of each suspect in turn. Steps of the golden ratio match no period in the data. */
static const double *take_sample(search *s, int64_t size) {
    double *sample = fr_doubles(s->run, (s->count + 1) * size);
    if (place_suspects(s) || !sample) return NULL;
    for (int64_t i = 0, rows = s->rows.count; i < size; i++) {
        const double turns = (double)i * 0.6180339887498949, share = turns - (double)(int64_t)turns;
        read_row(s, s->rows.rows[rows > SAMPLE ? (int64_t)(share * (double)rows) : i], sample + i,
                 size);
    }
    return sample + size;
}

/* Sets the median, and the usual distance if that is under `limit`. Otherwise it is infinite. */
static void find_usual(suspect *c, const double *values, int64_t size, int64_t fewest,
                       double limit) {
    fr_keyed items[SAMPLE];
    int64_t zeros = 0, others = 0, far = 0;
    for (int64_t i = 0; i < size; i++) zeros += values[i] == 0;
    const bool mostly_zero = zeros > size / 2;
    for (int64_t i = 0; !mostly_zero && i < size; i++) items[i].key = values[i];
    c->median = mostly_zero ? 0 : fr_kth_smallest(items, size, size / 2 + 1), c->usual = INFINITY;
    for (int64_t i = 0; i < size; i++) {
        const double distance = items[others].key = fabs(values[i] - c->median);
        others += distance > 0, far += distance >= limit;
    }
    if (others >= fewest && far <= others / 2)
        c->usual = fr_kth_smallest(items, others, others - others / 2);
}

/* Whether a good share of the neighbouring values are very near one another, beside the spread. */
static bool is_crowded(const double *values, int64_t size, double spread) {
    int64_t differing = 0, near = 0;
    for (int64_t i = 1; i < size; i++) {
        const double step = fabs(values[i] - values[i - 1]);
        differing += step > 0, near += step > 0 && step < spread / 20;
    }
    return 4 * near > differing || size < FEWEST;
}

/* Lists the columns whose extreme is far enough out for a few rows to dominate their variance. If
 * `thorough`, it lists the others too. Rare sparse columns are left out. */
static void list_suspects(search *s, const double *table, bool thorough) {
    const int64_t width = s->x->columns;
    const bool sparse = s->x->ops->sparse;
    const double rows = (double)s->rows.count, common = fmax(fmin(rows / 2, FEWEST), rows / 50);
    for (int64_t j = 0; j < width; j++) {
        const double values = sparse ? table[FR_STORED * width + j] : rows;
        if (values < common) continue;
        const double mean = table[FR_MEAN * width + j], deviation = table[FR_DEVIATION * width + j];
        const double extreme =
            fmax(table[FR_HIGH * width + j] - mean, mean - table[FR_LOW * width + j]);
        const double thinning = sqrt(rows / values), spread = deviation * thinning;
        /* A squared z-score is less than the count of values, so a short column has a lower limit.
         */
        bool far = extreme > sqrt(fmin(values / (sparse ? 4 : 2), SUSPECT_SQUARE)) * spread;
        /* Only where zero is the median are distances the sizes of the stored values. */
        if (far && values <= 0.4 * rows)
            far = fabs(mean) * thinning <= ALIKE * hypot(mean, deviation);
        if (far || thorough)
            s->suspects[s->count++] =
                (suspect){.column = j, .spread = spread, .has_far_value = far};
    }
}

/* Keeps the suspects that have a far value, or are crowded at a glance. */
static fr_status glance(search *s) {
    const int64_t size = fr_min(GLANCE, s->rows.count), listed = s->count;
    const double *sample = take_sample(s, size);
    FR_TRY(s->run->status);
    s->count = 0;
    for (const suspect *c = s->suspects; c < s->suspects + listed; c++, sample += size) {
        if (c->has_far_value || is_crowded(sample, size, c->spread)) s->suspects[s->count++] = *c;
    }
    return FR_OK;
}

/* Keeps the suspects whose spread is inflated. */
static fr_status examine(search *s) {
    const int64_t size = fr_min(SAMPLE, s->rows.count), listed = s->count;
    const double *sample = take_sample(s, size);
    FR_TRY(s->run->status);
    s->count = 0;
    for (suspect *c = s->suspects; c < s->suspects + listed; c++, sample += size) {
        find_usual(c, sample, size, fr_clamp(s->rows.count / 2, 2, FEWEST_OTHERS),
                   c->spread / INFLATED);
        if (c->usual < c->spread / INFLATED) s->suspects[s->count++] = *c;
    }
    return FR_OK;
}

static bool is_outlying(const search *s, int64_t row, double *values) {
    /* A value that is not stored is no outlier. */
    for (int64_t k = 0; k < s->count; k++) values[k + 1] = s->suspects[k].median;
    read_row(s, row, values, 1);
    bool outlying = false;
    for (int64_t k = 0; k < s->count; k++)
        outlying |= fabs(values[k + 1] - s->suspects[k].median) > OUTLYING * s->suspects[k].usual;
    return outlying;
}

fr_status fr_find_outliers(fr_run *run, const fr_data *data, const double *table, bool thorough,
                           fr_row_set *outlying) {
    const fr_design *x = data->x;
    search s = {.run = run, .x = x, .rows = fr_rows_with(run, x->rows, data->weights)};
    s.suspects = fr_alloc_unset(run, x->columns, sizeof *s.suspects);
    *outlying = (fr_row_set){.rows = s.rows.rows}; /* in place of the list of all rows */
    FR_TRY(run->status);
    if (s.rows.count >= (thorough ? 3 : FEWEST)) list_suspects(&s, table, thorough);
    if (s.count && thorough) FR_TRY(glance(&s));
    if (s.count) FR_TRY(examine(&s));
    if (!s.count) return FR_OK;

    double *values = fr_doubles(run, s.count + 1);
    FR_TRY(place_suspects(&s));
    for (int64_t i = 0; i < s.rows.count; i++) {
        if (i % 4096 == 0) FR_TRY(fr_poll(run));
        if (is_outlying(&s, s.rows.rows[i], values))
            outlying->rows[outlying->count++] = s.rows.rows[i];
    }
    if (outlying->count > fr_max(1, s.rows.count / (thorough ? 2 : 20))) outlying->count = 0;
    return FR_OK;
}

fr_status fr_usual_range(fr_run *run, const fr_data *data, double ends[2]) {
    suspect only = {0};
    search s = {run, data->x, fr_rows_with(run, data->x->rows, data->weights), &only, 1, NULL};
    FR_TRY(run->status);
    const int64_t size = fr_min(SAMPLE, s.rows.count);
    const double *sample = take_sample(&s, size);
    FR_TRY(run->status);
    for (int64_t i = 0; i < size; i++) {
        if (!isfinite(sample[i])) return run->status = FR_NOT_FINITE;
    }
    find_usual(&only, sample, size, FEWEST_OTHERS, INFINITY);
    ends[0] = only.median - INFLATED * only.usual, ends[1] = only.median + INFLATED * only.usual;
    return FR_OK;
}

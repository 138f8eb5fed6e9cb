#include "local/bisquare.h"
#include "local/model.h"

#include <math.h>

/* Cleveland's choice: a residual of this many medians gets no weight. */
static const double REJECTED_AT = 6;

/* A residual counts as zero within the fit's relative error and the rounding of y. */
static const double FIT_ERROR = 1e-10, Y_ROUNDING = 1e-15;

/* Counts that add up to a half but for this much have their median between two values. */
static const double HALF_MARGIN = 1e-12;

static double count_of(const fr_keyed *items, int64_t size, const double *counts) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += counts[items[i].row];
    return sum;
}

/* The least key at which the counts add up to `wanted`. */
static double quantile(fr_keyed *items, int64_t size, const double *counts, double wanted) {
    while (size > 1) {
        const int64_t half = size / 2;
        fr_select_smallest(items, size, half);
        const double lower = count_of(items, half, counts);
        if (lower >= wanted)
            size = half;
        else
            items += half, size -= half, wanted -= lower;
    }
    return items->key;
}

/* The median of the values above `floor`, each repeated by its count; 0 if there are none. */
static double median(const fr_bisquare *b, const double *values, double floor) {
    fr_keyed *items = b->items;
    int64_t size = 0;
    for (int64_t i = 0; i < b->rows; i++) {
        items[size] = (fr_keyed){values[i], i};
        size += values[i] > floor;
    }
    if (!size) return 0;
    double low = -INFINITY, high = INFINITY;
    if (b->counts) {
        const double half = count_of(items, size, b->counts) / 2;
        low = quantile(items, size, b->counts, half * (1 - HALF_MARGIN));
        high = quantile(items, size, b->counts, half * (1 + HALF_MARGIN));
    } else {
        fr_select_smallest(items, size, size / 2);
        for (int64_t i = 0; i < size / 2; i++) low = fr_greater(items[i].key, low);
        for (int64_t i = size / 2; i < size; i++) high = fr_lesser(items[i].key, high);
        if (size % 2) low = high;
    }
    return low / 2 + high / 2;
}

fr_status fr_start_bisquare(fr_run *run, fr_bisquare *b) {
    double *distance = b->rounding = fr_alloc_unset(run, b->rows, sizeof(double));
    b->items = fr_alloc_unset(run, b->rows, sizeof *b->items);
    b->scale = INFINITY;
    FR_TRY(run->status);
    const double middle = median(b, b->y, -INFINITY);
    for (int64_t i = 0; i < b->rows; i++) distance[i] = fabs(b->y[i] - middle);
    const double typical = median(b, distance, 0);
    for (int64_t i = 0; i < b->rows; i++)
        b->rounding[i] = FIT_ERROR * (distance[i] + typical) + Y_ROUNDING * fabs(b->y[i]);
    return FR_OK;
}

static int64_t rows_of(const fr_bisquare *b, int64_t point) {
    return b->repeats ? b->repeats[point] : 1;
}

static fr_status weigh_rows(fr_bisquare *b, const double *fitted, double *weights) {
    double *residuals = weights;
    for (int64_t point = 0, i = 0; i < b->rows; point++) {
        for (int64_t end = i + rows_of(b, point); i < end; i++) {
            const double residual = fabs(b->y[i] - fitted[point]);
            if (isnan(residual)) return FR_NOT_FINITE;
            residuals[i] = residual <= b->rounding[i] ? 0 : residual;
        }
    }
    double scale = median(b, residuals, -1);
    if (scale == 0) {
        /* Most rows fit exactly, so the others set the scale. It may not grow, or an outlier that
         * is left with the only residual would be let back in. */
        scale = median(b, residuals, 0);
        scale = scale > 0 ? fr_lesser(scale, b->scale) : b->scale;
    }
    b->scale = scale;
    for (int64_t i = 0; i < b->rows; i++) {
        const double ratio = fr_lesser(residuals[i] / scale / REJECTED_AT, 1),
                     rest = 1 - ratio * ratio;
        weights[i] = rest * rest;
    }
    return FR_OK;
}

static double weight_of(const fr_bisquare *b, const double *robustness, int64_t row) {
    return b->counts ? b->counts[row] * robustness[row] : robustness[row];
}

static void merge_rows(const fr_bisquare *b, const double *robustness, double *y, double *weights) {
    for (int64_t point = 0, first = 0, end; first < b->rows; point++, first = end) {
        double total = 0, mean = 0;
        end = first + rows_of(b, point);
        for (int64_t i = first; i < end; i++) total += weight_of(b, robustness, i);
        for (int64_t i = first; b->repeats && total > 0 && i < end; i++)
            mean += weight_of(b, robustness, i) / total * b->y[i];
        y[point] = b->repeats ? mean : b->y[first], weights[point] = total;
    }
}

fr_status fr_robust_passes(fr_run *run, fr_bisquare *b, fr_local_data data, double bandwidth,
                           const double *bandwidths, int64_t passes, double *robustness, double *y,
                           double *weights) {
    const fr_local_queries points = {.count = data.rows,
                                     .x = data.x,
                                     .bandwidth = bandwidth,
                                     .bandwidths = bandwidths,
                                     .value = fr_alloc_unset(run, data.rows, sizeof(double))};
    for (int64_t pass = 0; pass < passes; pass++) {
        const fr_local_model *model;
        fr_allocation *mark = fr_mark(run);
        FR_TRY(fr_local_build(run, &data, &model));
        FR_TRY(fr_local_predict(run, model, &points));
        fr_release(run, mark);
        FR_TRY(weigh_rows(b, points.value, robustness));
        merge_rows(b, robustness, y, weights);
        data.y = y, data.weights = weights;
    }
    return FR_OK;
}

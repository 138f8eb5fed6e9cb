#include "local/bisquare.h"
#include "local/model.h"

#include <math.h>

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

/* Of the values above `floor`, each repeated by its count; 0 if there are none. */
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
        low = quantile(items, size, b->counts, half * (1 - 1e-12));
        high = quantile(items, size, b->counts, half * (1 + 1e-12));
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
        b->rounding[i] = 1e-10 * (distance[i] + typical) + 1e-15 * fabs(b->y[i]);
    return FR_OK;
}

fr_status fr_bisquare_weights(fr_bisquare *b, const double *fitted, double *weights) {
    double *residuals = weights;
    for (int64_t i = 0; i < b->rows; i++) {
        const double residual = fabs(b->y[i] - fitted[i]);
        if (isnan(residual)) return FR_NOT_FINITE;
        residuals[i] = residual <= b->rounding[i] ? 0 : residual;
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
        const double ratio = fr_lesser(residuals[i] / scale / 6, 1), rest = 1 - ratio * ratio;
        weights[i] = rest * rest;
    }
    return FR_OK;
}

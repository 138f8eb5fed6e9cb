#include "design/statistics.h"
#include "design/columns.h"
#include "design/formats.h"
#include "design/narrow.h"

#include <math.h>

enum { MANY_COLUMNS = 1 << 13, FEW_ENTRIES = 32 /* to a column */ };

/* A stream may bring one row at a time, and then the passes would cost many times this. */
static fr_status tabulate_row(fr_run *run, const fr_data *data, double *table) {
    const int64_t width = data->x->columns;
    double *row = fr_doubles(run, width), weight = data->weights ? *data->weights : 1;
    FR_TRY(run->status);
    data->x->ops->row(data->x, 0, row);
    for (int64_t j = 0; j < width; j++) {
        if (!isfinite(row[j])) return run->status = FR_NOT_FINITE;
        table[FR_WEIGHT * width + j] = weight;
        table[FR_MEAN * width + j] = table[FR_LOW * width + j] = table[FR_HIGH * width + j] =
            row[j];
    }
    return FR_OK;
}

fr_status fr_tabulate_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              double *table) {
    const fr_design *x = data->x;
    const int64_t width = x->columns;
    if (x->rows == 1 && !x->ops->sparse && centre && !skip_nan)
        return tabulate_row(run, data, table);
    fr_data described = *data;
    fr_narrowed narrowed = {.design = *x};
    const bool csr = x->ops == fr_sparse() && !x->by_column && !x->index;
    const double entries = (double)x->rows * x->row_entries;
    if (csr && width > MANY_COLUMNS && entries < (double)width) {
        FR_TRY(fr_narrow(run, x, &narrowed));
        described.x = &narrowed.design;
    } else if (csr && !data->weights && entries < FEW_ENTRIES * (double)width) {
        /* With so few entries to a column, the general passes cost most by their columns. */
        fr_tally *tallies = fr_alloc(run, width + FR_PAD, sizeof *tallies);
        FR_TRY(run->status);
        if (fr_statistics()->tally(x, tallies, table)) return FR_OK;
    }
    fr_columns c;
    FR_TRY(fr_describe_columns(run, &described, centre, skip_nan, &c));
    const int64_t count = narrowed.design.columns;
    for (int64_t j = 0; j < count; j++) c.present[j] /= data->weight_unit;
    for (int64_t j = 0; count < width && j < width; j++) table[j] = c.weight / data->weight_unit;
    const double *rows[] = {c.present, c.mean, c.deviation, c.low, c.high, c.stored};
    for (int k = 0; k < FR_STATISTICS; k++) {
        fr_apply_patch(
            1, &(fr_patch){1, width, count, table + k * width, 1, NULL, rows[k], narrowed.columns});
    }
    return FR_OK;
}

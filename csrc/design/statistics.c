#include "design/statistics.h"
#include "design/columns.h"
#include "design/narrow.h"

enum { MANY_COLUMNS = 1 << 13 };

fr_status fr_tabulate_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              double *table) {
    const fr_design *x = data->x;
    const int64_t width = x->columns;
    fr_data described = *data;
    fr_narrowed narrowed = {.design = *x};
    if (x->ops->sparse && !x->by_column && !x->index && width > MANY_COLUMNS &&
        (double)x->rows * x->row_entries < (double)width) {
        FR_TRY(fr_narrow(run, x, &narrowed));
        described.x = &narrowed.design;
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

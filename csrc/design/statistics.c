#include "design/statistics.h"
#include "design/columns.h"
#include "linalg/kernels.h"

fr_status fr_tabulate_columns(fr_run *run, const fr_data *data, bool centre, bool skip_nan,
                              double *table) {
    const int64_t width = data->x->columns;
    fr_columns c;
    FR_TRY(fr_describe_columns(run, data, centre, skip_nan, &c));
    fr_scale(1 / data->weight_unit, c.present, c.present, width);
    const double *rows[] = {c.present, c.mean, c.deviation, c.low, c.high, c.stored};
    for (int k = 0; k < FR_STATISTICS; k++) fr_copy(rows[k], table + k * width, width);
    return FR_OK;
}

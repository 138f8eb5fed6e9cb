/* X as the engine reads it: column after column, in doubles. */
#include "design/formats.h"
#include "local/model.h"

#include <math.h>

enum { BLOCK_ROWS = 256 };

fr_status fr_local_gather(const fr_design *design, const double *limits, double *x,
                          double *extremes) {
    const fr_design d = *design;
    double *lows = extremes, *highs = extremes + d.columns;
    bool finite = true;
    for (int64_t start = 0; start < d.rows; start += BLOCK_ROWS) {
        for (int64_t j = 0; j < d.columns; j++) {
            const double least = limits ? limits[j] : -INFINITY;
            const double most = limits ? limits[d.columns + j] : INFINITY;
            double low = start ? lows[j] : INFINITY, high = start ? highs[j] : -INFINITY;
            for (int64_t i = start, end = fr_min(start + BLOCK_ROWS, d.rows); i < end; i++) {
                double value =
                    fr_value_at(d.values, i * d.row_stride + j * d.column_stride, d.float32);
                finite &= isfinite(value) != 0;
                low = fr_lesser(value, low), high = fr_greater(value, high);
                x[j * d.rows + i] = fr_between(value, least, most);
            }
            lows[j] = low, highs[j] = high;
        }
    }
    return finite ? FR_OK : FR_NOT_FINITE;
}

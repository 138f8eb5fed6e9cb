#include "linalg/projection.h"
#include "linalg/factor.h"

#include <math.h>

static bool counts(int64_t j, int64_t period) { return !period || j % period; }

/* Gives each row a largest counted entry of 1, so that the squares in QR stay in range. */
static void normalise(double *rows, int64_t count, int64_t length, int64_t period) {
    for (double *row = rows; row < rows + count * length; row += length) {
        double largest = 0;
        for (int64_t j = 0; j < length; j++) {
            if (counts(j, period)) largest = fmax(largest, fabs(row[j]));
        }
        fr_scale(largest > 0 ? 1 / largest : 0, row, row, length);
    }
}

fr_status fr_project_out(fr_run *run, double *span, int64_t directions, double *x, int64_t count,
                         int64_t length, int64_t period) {
    fr_allocation *mark = fr_mark(run);
    fr_factor f;
    FR_TRY(fr_factor_init(run, &f, directions, count));
    double *block = fr_doubles(run, FR_QR_ROWS * f.ld), *amounts = fr_doubles(run, directions);
    FR_TRY(run->status);
    normalise(span, directions, length, period);

    /* Entries may differ by many orders of magnitude; the second round mends the small ones. */
    for (int round = 0; round < 2; round++) {
        fr_zero(f.r, directions * f.ld);
        for (int64_t start = 0; start < length; start += FR_QR_ROWS) {
            int64_t rows = fr_min(FR_QR_ROWS, length - start);
            fr_zero(block, rows * f.ld);
            for (int64_t j = start; j < start + rows; j++) {
                if (!counts(j, period)) continue;
                double *row = block + (j - start) * f.ld;
                for (int64_t d = 0; d < directions; d++) row[d] = span[d * length + j];
                for (int64_t k = 0; k < count; k++) row[directions + k] = x[k * length + j];
            }
            fr_linalg()->qr_update(f.r, block, rows, f.ld, 0, directions, directions + count);
            FR_TRY(fr_poll(run));
        }
        for (int64_t k = 0; k < count; k++) {
            for (int64_t d = 0; d < directions; d++) amounts[d] = f.r[d * f.ld + directions + k];
            fr_solve_upper(&f, amounts);
            for (int64_t d = 0; d < directions; d++)
                fr_axpy(-amounts[d], span + d * length, x + k * length, length);
        }
    }
    fr_release(run, mark);
    return FR_OK;
}

#include "lstsq/leave_one_out.h"
#include "design/columns.h"
#include "linalg/tridiagonal.h"

#include <math.h>

/* Below this, 1 - leverage has lost too many digits to divide by. */
static const double LEAST_FREEDOM = 1e-11;

typedef struct {
    const fr_ridge_path *path;
    double *basis, *offsets; /* as the design takes them */
    const double *y_mean;
    double mean_leverage, *residuals;
} job;

static void visit(void *context, fr_block *block, double *squares) {
    const job *j = context;
    const fr_data *data = block->data;
    const int64_t size = j->path->size, fits = j->path->fits, outputs = data->targets * fits;
    const int64_t ld = block->ld, rows = block->rows;
    double *t = block->arrays, *y = t + size * ld, *inflation = y + data->targets * ld;
    double *fitted = inflation + fits * ld, *weighted = fitted + outputs * ld;
    block->x->ops->linear_predictor(block, j->basis, j->offsets, size, t);
    fr_block_targets(data, block, y);
    fr_zero(fitted, outputs * ld);
    fr_multiply(1, j->path->coordinates, size, 1, t, ld, fitted, ld, outputs, ld, size);
    fr_tridiagonal_ops()->forms(j->path->lower, j->path->inverse_pivots, fits, size, t, ld, ld,
                                inflation);

    const double *w = block->weight, per_weight = 1 / data->weight_unit, least = j->mean_leverage;
    for (double *h = inflation; h < inflation + fits * ld; h += ld) {
        for (int64_t i = 0; i < ld; i++) h[i] = 1 - w[i] * (least + h[i] * per_weight);
        for (int64_t i = 0; i < ld; i++) h[i] = 1 / (h[i] > LEAST_FREEDOM ? h[i] : NAN);
        for (int64_t i = 0; block->weighted && i < ld; i++) h[i] = w[i] > 0 ? h[i] : 1;
    }
    for (int64_t out = 0; out < outputs; out++) {
        const double *own = y + out / fits * ld, *h = inflation + out % fits * ld,
                     mean = j->y_mean[out / fits];
        double *r = fitted + out * ld;
        for (int64_t i = 0; i < ld; i++) r[i] = (own[i] - mean - r[i]) * h[i];
        for (int64_t i = 0; j->residuals && i < rows; i++)
            j->residuals[(block->start + i) * outputs + out] = r[i];
        for (int64_t i = 0; i < ld; i++) weighted[i] = w[i] * r[i];
        squares[out] += per_weight * fr_dot(weighted, r, rows);
    }
}

fr_status fr_leave_one_out(fr_run *run, const fr_data *data, bool intercept,
                           const fr_ridge_path *path, double *squares, double *residuals) {
    const int64_t columns = data->x->columns, size = path->size, stride = fr_output_stride(size);
    const int64_t targets = data->targets, outputs = targets * path->fits;
    fr_columns x, y;
    FR_TRY(fr_measure_columns(run, data, intercept, &x));
    FR_TRY(fr_measure_targets(run, data, intercept, &y));
    job j = {path,
             fr_doubles(run, fr_padded(columns) * stride),
             fr_doubles(run, size),
             y.standardisation.shift,
             intercept / x.weight,
             residuals};
    FR_TRY(run->status);
    for (int64_t c = 0; c < columns; c++) {
        double *row = j.basis + c * stride;
        for (int64_t k = 0; k < size; k++) row[k] = path->basis[k * path->ld + c];
        if (intercept) fr_axpy(x.standardisation.shift[c] - x.mean[c], row, j.offsets, size);
    }
    int64_t products = outputs + path->fits;
    fr_pass pass = {.data = data,
                    .standardisation = &x.standardisation,
                    .outputs = size,
                    .arrays = size + targets + products + 1,
                    .row_work = fr_products_work(data->x, size) / 2 + (double)(products * size) / 6,
                    .size = outputs,
                    .context = &j,
                    .visit = visit};
    return fr_run_pass(run, &pass, squares);
}

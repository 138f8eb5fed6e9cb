/* The linear predictors of rows that are read once, as in prediction.
 *
 * A fit's products centre X and want the coefficients transposed, which repays itself over many
 * passes. These read both as they lie, so that one row costs no more than its own entries. */
#ifndef FR_PREDICT_IN_PLACE_H
#define FR_PREDICT_IN_PLACE_H

#include "design/design.h"

enum { FR_FEW_OUTPUTS = 16 }; /* above which arithmetic takes longer than reading X */

/* z[k][i] += sum over j of x[start + i][j] coef[k][j], for i < rows. Padding stays finite if the
 * rest does. */
typedef struct {
    const fr_design *x;
    const double *coef;    /* for a dense x, NULL stands for the identity */
    const int32_t *groups; /* optional: row i takes coef[groups[i]], and `dense` does not serve */
    int64_t outputs, start, rows, ld;
    double *z, *scratch;
} fr_row_products;

/* For a job with groups, whose z is zero. X is dense or a table, without an index. */
void fr_group_products(const fr_row_products *job);

typedef struct {
    /* For a stored dense design without an index, of any item type. */
    fr_plan (*plan)(const fr_design *x, int64_t outputs);
    void (*dense)(const fr_row_products *job);
    /* For CSR of floats or int64. False if its arrays are malformed. */
    bool (*compressed)(const fr_row_products *job);
} fr_in_place_kernels;

FR_DECLARE_KERNELS(fr_in_place_kernels, fr_in_place)

#endif

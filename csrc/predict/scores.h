/* The scores of rows that are read once, as in prediction.
 *
 * A fit's products centre X and want the coefficients transposed, which repays itself over many
 * passes. These read both as they lie, so that one row costs no more than its own entries. */
#ifndef FR_SCORES_H
#define FR_SCORES_H

#include "design/design.h"

/* z[k][i] += sum over j of x[start + i][j] coef[k][j], for i < rows. Padding stays finite if the
 * rest does. */
typedef struct {
    const fr_design *x;
    const double *coef; /* for a dense x, NULL stands for the identity */
    int64_t outputs, start, rows, ld;
    double *z, *scratch;
} fr_scoring;

typedef struct {
    /* For a stored dense design without an index, of any item type. */
    fr_plan (*plan)(const fr_design *x, int64_t outputs);
    void (*dense)(const fr_scoring *job);
    /* For raw CSR of floats or int64. False if its arrays are malformed. */
    bool (*compressed)(const fr_scoring *job);
} fr_score_kernels;

FR_DECLARE_KERNELS(fr_score_kernels, fr_scorer)

/* What `dense` hands its job to where that suits. */
typedef struct {
    bool (*suits)(const fr_design *x, int64_t outputs);
    fr_plan (*plan)(const fr_design *x, int64_t outputs);
    void (*add)(const fr_scoring *job);
} fr_tiled_score_kernels;

FR_DECLARE_KERNELS(fr_tiled_score_kernels, fr_tiled_scorer)

#endif

/* Parts of the inverse of a triangular factor. */
#ifndef FR_INVERSE_H
#define FR_INVERSE_H

#include "linalg/factor.h"

enum { FR_INVERSE_STRIP = 24 };

/* The first FR_INVERSE_STRIP columns of R'^-1, row by row, for an upper triangular R of `size`
 * rows that are `ld` apart. A zero pivot gives a row of zeros. */
void fr_invert_strip(const double *r, int64_t ld, int64_t size, double *strip);

/* The diagonal of A^-1. */
fr_status fr_inverse_diagonal(fr_run *run, const fr_factor *f, double *diagonal);

#endif

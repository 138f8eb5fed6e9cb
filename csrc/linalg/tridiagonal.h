/* Householder reduction of a symmetric matrix: M = Q T Q', with T tridiagonal.
 *
 * Systems in T plus any multiple of the identity take linear time, so T serves a path of
 * penalties as well as the eigenvalues would, at a fraction of their cost. */
#ifndef FR_LINALG_TRIDIAGONAL_H
#define FR_LINALG_TRIDIAGONAL_H

#include "linalg/kernels.h"
#include "runtime/run.h"

typedef struct {
    int64_t size, ld;
    double *m;              /* the lower triangle of M, and later the reflections that make up Q */
    double *diagonal, *off; /* off[i] is T[i][i - 1] */
} fr_tridiagonal;

/* Allocates a zero matrix, which the run owns. */
fr_status fr_tridiagonal_init(fr_run *run, fr_tridiagonal *t, int64_t size);

/* M's largest entries should be near 1. Q leaves the last coordinate alone, and its last column
 * but one lies along the rest of M's last row. */
fr_status fr_tridiagonalise(fr_run *run, fr_tridiagonal *t);

/* W = Q'W, for the first size - 1 rows of W, which are padded and `ld` apart. */
fr_status fr_tridiagonal_rotate(fr_run *run, const fr_tridiagonal *t, double *w, int64_t columns,
                                int64_t ld);

enum { FR_FORMS_AT_ONCE = 4 };

typedef struct {
    /* For the FR_PAD rows from `first` on, and their mirror image: M -= v w' + w v', and then
     * p += M u. Blocks on the diagonal are held whole. */
    void (*sweep)(double *m, int64_t ld, int64_t first, const double *v, const double *w,
                  const double *u, double *p);
    /* out[a][i] = x' (L D L')^-1 x for the first `columns` (padded) columns x of a matrix of `size`
     * rows. lower[a][j] is L[j][j - 1] and inverse_pivots[a][j] is 1 / D[j]; both have rows up to a
     * multiple of FR_FORMS_AT_ONCE. The rows of x and of out are `ld` apart. */
    void (*forms)(const double *lower, const double *inverse_pivots, int64_t count, int64_t size,
                  const double *x, int64_t columns, int64_t ld, double *out);
} fr_tridiagonal_kernels;

FR_DECLARE_KERNELS(fr_tridiagonal_kernels, fr_tridiagonal_ops)

#endif

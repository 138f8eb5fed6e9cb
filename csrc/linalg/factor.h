/* A triangular factor of a positive semidefinite matrix A, from Cholesky or from QR:
 *
 *     R'R = U A U,  where U = diag(unit) gives the right side a unit diagonal.
 *
 * A column that depends on those before it is *dropped*: its row of R is zero. Solves leave
 * dropped unknowns at zero, and each dropped column gives one null vector. */
#ifndef FR_LINALG_FACTOR_H
#define FR_LINALG_FACTOR_H

#include "linalg/kernels.h"
#include "runtime/run.h"

typedef struct {
    int64_t size, ld, rank;
    double *r; /* size x ld, upper triangle; columns past `size` may hold right-hand sides */
    double *unit;
    double least_pivot; /* Cholesky's, dropped ones included: negative if A is indefinite */
} fr_factor;

/* Allocates a zero matrix with room for `extra` more columns. */
fr_status fr_factor_init(fr_run *run, fr_factor *f, int64_t size, int64_t extra);

static inline bool fr_dropped(const fr_factor *f, int64_t j) { return f->r[j * f->ld + j] == 0; }

/* Replaces the upper triangle of A, in f->r, with that of U A U, and sets f->unit. */
void fr_equilibrate(fr_factor *f);

/* Factors the equilibrated matrix in place, dropping columns whose pivot is at most `tolerance`. */
fr_status fr_cholesky(fr_run *run, fr_factor *f, double tolerance);

/* Cycles that equilibrating and factoring take. */
static inline double fr_cholesky_work(double size) { return size * size * (size / 30 + 10); }

/* Equilibrates the R of a QR factorisation, held in f->r. */
void fr_equilibrate_columns(fr_factor *f);

/* Drops each column of such an R whose null vector v has |R v| <= |noise * v|, the product taken
 * elementwise. The `extra` right-hand sides follow the rows. */
fr_status fr_reveal_rank(fr_run *run, fr_factor *f, int64_t extra, const double *noise);

/* x = R'^-1 x. At a dropped column, leaves what the earlier columns do not account for. */
void fr_solve_lower(const fr_factor *f, double *x);

/* The same for `count` columns, held in rows of FR_STRIP, but with zero at a dropped column. */
enum { FR_STRIP = 24 }; /* the width of the matrix product's tile */
void fr_solve_lower_strip(const fr_factor *f, double *b, int64_t count);
/* x = R^-1 x */
void fr_solve_upper(const fr_factor *f, double *x);

/* x = A^-1 x */
void fr_factor_solve(const fr_factor *f, double *x);

/* The v with v[j] = 1 and zeros after it that makes |R v| least; U v is then in A's terms. */
void fr_null_vector(const fr_factor *f, int64_t j, double *v);

/* The least R[j][j]^2 of a Cholesky factor's columns that are not dropped, and at most 1. */
double fr_least_kept_pivot(const fr_factor *f);

/* Estimates the 2-norm of (R'R)^-1 without its first `skip` rows and columns, from below, and
 * leaves x near the direction that has it. Three rounds give the norm's order of magnitude. */
double fr_inverse_iteration(const fr_factor *f, int64_t skip, int rounds, double *x);
static inline double fr_inverse_norm(const fr_factor *f, int64_t skip, double *x) {
    return fr_inverse_iteration(f, skip, 3, x);
}

#endif

/* Direct least squares: for each target, the minimum of sum w r^2 + alpha sum f coef^2. */
#ifndef FR_LSTSQ_LEAST_SQUARES_H
#define FR_LSTSQ_LEAST_SQUARES_H

#include "design/pass.h"
#include "linalg/factor.h"

typedef enum { FR_LS_AUTO, FR_LS_CHOLESKY, FR_LS_QR } fr_ls_method;

typedef struct {
    const fr_data *data;
    double alpha;
    const double *penalty_factors; /* f, for each column and not negative; NULL for ones */
    bool intercept;
    fr_ls_method method; /* FR_LS_CHOLESKY still turns to QR where it must */
    /* Refinement mends the coefficients but not the Cholesky factor R. If positive, the relative
     * error that R'R may have in any direction, as far as QR can deliver that. */
    double cholesky_error;
} fr_least_squares;

typedef struct {
    /* False if FR_LS_AUTO finds the problem too large for a direct method. Nothing else is set. */
    bool solved;
    int64_t rank; /* of the centred columns */
    /* Upper triangular, with R'R = X'WX + alpha diag(f) for the centred X; a dependent column
     * has a row of zeros. With more columns than rows and no `cholesky_error`, it may instead be
     * that of the rows' Gram matrix. The run owns it. */
    const double *cholesky;
    int64_t cholesky_size, cholesky_ld;
    /* Optional, [target][1 + columns]: what rounding the coefficients to double left out. */
    double *low;
} fr_ls_result;

/* `coef` is [target][1 + columns], intercept first. Of equally good fits, gives the one of minimum
 * norm. */
fr_status fr_solve_least_squares(fr_run *run, const fr_least_squares *problem, double *coef,
                                 fr_ls_result *result);

/* The decomposition sqrt(W) A = Q T of the columns A = (1, X - centre). Without an intercept, A is
 * (0, X). The caller owns the arrays. */
typedef struct {
    double *centre;     /* an entry for each column of X */
    bool finds_centre;  /* it is not given, but set to the means; without an intercept, to zero */
    double *factor;     /* T, upper triangular. A dependent column has a row of zeros. */
    double *projection; /* Q' sqrt(W) y, whose squares add up to what A explains of y */
    int64_t rank;       /* of A */
} fr_gram_factor;

/* For data with one target. It finds no coefficients, and so needs no passes to refine them.
 * `error` is positive, and as `cholesky_error` above. */
fr_status fr_factor_gram(fr_run *run, const fr_data *data, bool intercept, double error,
                         fr_gram_factor *out);

#endif

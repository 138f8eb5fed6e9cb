/* The minimum of a penalised quadratic whose matrix is at hand.
 *
 * Coordinate descent finds about which unknowns lie on a kink of the penalty. The rest, the
 * active set, are then solved for exactly, with a Cholesky factor that is updated as unknowns
 * reach a kink or leave it. So correlated columns cost no accuracy, and the next solve on a path
 * starts with the factor it needs. */
#ifndef FR_OPTIM_QUADRATIC_H
#define FR_OPTIM_QUADRATIC_H

#include "linalg/factor.h"
#include "penalty/penalty.h"

typedef struct {
    fr_run *run;
    const fr_scaled_penalty *penalty;
    double *h; /* symmetric, without the penalty's ridge; the caller's to fill */
    int64_t size, ld;

    fr_factor factor; /* of the rows and columns in `active` */
    int64_t *active;
    bool *is_active;
    bool factored; /* clear this when h changes */
    double *ridge; /* that is in the factor; it still serves while the penalty's is a little less */
    double damping, *undamped; /* h's diagonal is `undamped` times 1 + damping */
    double *right, *step, *before, *columns;
    double *forward;    /* R'^-1 U right, the first half of a solve */
    double *low, *high; /* the kinks on either side of each unknown in use */
} fr_quadratic;

/* The relative error of a matrix's entries, by the precision of its sums. */
#define FR_DOUBLE_ROUNDING 2e-16
#define FR_FLOAT_ROUNDING 1e-7

/* h has `room` rows, fr_leading(room) apart, which is the size unless the caller lowers that. The
 * run owns the memory, apart from h. */
fr_status fr_quadratic_init(fr_run *run, const fr_scaled_penalty *penalty, double *h, int64_t room,
                            fr_quadratic *q);

/* Takes in a new upper triangle of h, whose entries have the relative error `rounding`. Raises
 * the diagonal just enough to outweigh that, which draws each solve a little towards its start. */
fr_status fr_quadratic_reset(fr_quadratic *q, double rounding);

/* Takes in a new row and column j of h, for another unknown. j may be the first past the size. */
void fr_quadratic_replace(fr_quadratic *q, int64_t j);

/* Moves x to the minimum, well within `goal` in value, and keeps the quadratic's `gradient` in
 * step. `finished` comes back false if rounding kept it from getting there. */
fr_status fr_quadratic_solve(fr_quadratic *q, double goal, double *x, double *gradient,
                             bool *finished);

/* sum += h v */
fr_status fr_quadratic_add_product(const fr_quadratic *q, const double *v, double *sum);

/* After a solve: the least share of a column in use that those before it do not explain. */
double fr_quadratic_least_pivot(const fr_quadratic *q);

#endif

/* Quasi-Newton methods that hold the whole inverse Hessian H. They differ only in the update. */
#ifndef FR_OPTIM_QUASI_NEWTON_H
#define FR_OPTIM_QUASI_NEWTON_H

#include "optim/direction.h"

/* H += ss s s' + su (s u' + u s') + uu u u', where u = H y. Afterwards H y = s. */
typedef struct {
    double ss, su, uu;
} fr_update;

/* The update for a step s and a change of gradient y, given s'y and y'u, both positive. */
typedef fr_update fr_update_rule(double sy, double yu);

fr_direction *fr_quasi_newton(fr_objective *objective, fr_update_rule *rule, double wolfe_c2);

/* Copies H to `out`, which is size x size. The direction must come from fr_quasi_newton. */
void fr_inverse_hessian(const fr_direction *direction, double *out);

#endif

/* Davidon, Fletcher and Powell: H += s s'/s'y - H y y'H / y'H y. */
#include "optim/quasi_newton.h"

/* After a loose line search DFP can take thousands of steps to mend H. After an exact one, it
 * takes the same steps as BFGS. */
static const double WOLFE_C2 = 0.05;

static fr_update update(double sy, double yu) { return (fr_update){.ss = 1 / sy, .uu = -1 / yu}; }

fr_direction *fr_dfp(fr_objective *objective) {
    return fr_quasi_newton(objective, update, WOLFE_C2);
}

/* Broyden, Fletcher, Goldfarb and Shanno: H = (I - s y'/s'y) H (I - y s'/s'y) + s s'/s'y. */
#include "optim/quasi_newton.h"

static fr_update update(double sy, double yu) {
    return (fr_update){.ss = (1 + yu / sy) / sy, .su = -1 / sy};
}

fr_direction *fr_bfgs(fr_objective *objective) { return fr_quasi_newton(objective, update, 0); }

#include "optim/gradient_descent.h"
#include "optim/newton.h"

fr_direction *fr_new_direction(fr_objective *o, fr_solver solver, double rate) {
    switch (solver) {
    case FR_NEWTON:
        if (o->black_box) return fr_modified_newton(o);
        return o->underdetermined ? fr_newton_cg(o) : fr_newton(o);
    case FR_NEWTON_CG: {
        fr_direction *direction = fr_newton_cg(o);
        /* Conjugate gradients can miss a nearly singular direction, so a cheap factor verifies. */
        if (direction && !o->black_box) direction->reliable = !fr_hessian_is_cheap(o);
        return direction;
    }
    case FR_LBFGS: return fr_lbfgs(o, NULL, NULL);
    case FR_BFGS: return fr_bfgs(o);
    case FR_DFP: return fr_dfp(o);
    case FR_GD: return fr_gradient_descent(o, rate, NULL, NULL);
    default: return fr_adaptive(o);
    }
}

fr_direction *fr_exact_newton(fr_objective *o) {
    return fr_hessian_is_cheap(o) ? fr_newton(o) : fr_newton_cg(o);
}

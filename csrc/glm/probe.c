#include "glm/probe.h"

fr_status fr_glm_probe(fr_run *run, const fr_problem *problem, const double *coef, const double *v,
                       bool in_float32, double *value, double *out) {
    fr_glm_objective o;
    fr_factor h;
    FR_TRY(fr_glm_init(run, problem, true, &o));
    const int64_t size = o.base.size;
    double *x = fr_doubles(run, size);
    FR_TRY(fr_factor_init(run, &h, size, 0));
    fr_copy(coef, x, size);
    fr_glm_from_user(&o, x);
    fr_copy(v, out, size);
    fr_glm_to_user(&o, out);
    FR_TRY(o.base.evaluate(&o.base, x, value, out + size));
    FR_TRY(o.base.linearise(&o.base, x, out + 2 * size));
    FR_TRY(o.base.hessian_product(&o.base, v, out + 3 * size));
    FR_TRY(o.base.hessian(&o.base, x, 1, in_float32, &h));
    for (int64_t i = 0; i < size; i++)
        fr_copy(h.r + i * h.ld + i, out + (4 + i) * size + i, size - i);
    return FR_OK;
}

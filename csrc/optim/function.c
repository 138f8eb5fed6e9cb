#include "optim/function.h"

#include <math.h>

/* Relative steps that balance rounding against truncation: for a central difference of values, and
 * for a forward difference of gradients that are exact, or are such differences. */
static const double VALUE_STEP = 6e-6, GRADIENT_STEP = 1.5e-8, NESTED_STEP = 2e-5;
static const double LARGEST_TYPICAL = 1e9; /* an unknown with no effect up to here has none */
/* A step that is lost in rounding grows by the first, and one out of the domain shrinks by the
 * second. */
static const double GROWTH = 30, RETREAT = 50;
enum { MOST_RETREATS = 6 }; /* to shorter steps, where one leaves the domain */

static fr_status stop_if(fr_function_objective *o, bool failed) {
    if (failed) o->base.run->status = FR_INTERRUPTED;
    return o->base.run->status;
}

/* The value with x[j] moved by about *h, which is replaced by the move that was made. */
static fr_status value_beside(fr_function_objective *o, int64_t j, double *h, double *value) {
    const double x = o->nudged[j];
    o->nudged[j] = x + *h;
    *h = o->nudged[j] - x;
    bool failed = o->f.evaluate(o->f.host, o->nudged, value, NULL);
    o->nudged[j] = x;
    return stop_if(o, failed);
}

static fr_status partial_derivative(fr_function_objective *o, int64_t j, double value,
                                    double *derivative) {
    double share = VALUE_STEP;
    for (int retreats = 0;;) {
        double up = share * fr_size_of(o, o->nudged, j), down = -up, above, below;
        FR_TRY(value_beside(o, j, &up, &above));
        FR_TRY(value_beside(o, j, &down, &below));
        if (isfinite(above) && isfinite(below)) {
            *derivative = (above - below) / (up - down);
            /* A step that is lost in the rounding of the value would pass for a zero derivative. */
            bool lost = fabs(above - value) + fabs(below - value) <= 1e-14 * fabs(value);
            if (!lost || retreats || fr_size_of(o, o->nudged, j) >= LARGEST_TYPICAL) return FR_OK;
            o->typical[j] = GROWTH * fr_size_of(o, o->nudged, j);
        } else {
            double one_sided = isfinite(above) ? (above - value) / up : (below - value) / down;
            if (!retreats || isfinite(one_sided)) *derivative = one_sided;
            if (++retreats == MOST_RETREATS) return FR_OK;
            share /= RETREAT;
        }
    }
}

static fr_status evaluate(fr_objective *base, const double *x, double *value, double *gradient) {
    fr_function_objective *o = (fr_function_objective *)base;
    FR_TRY(base->run->status);
    FR_TRY(stop_if(o, o->f.evaluate(o->f.host, x, value, o->f.has_gradient ? gradient : NULL)));
    if (isfinite(*value) && !o->f.has_gradient) {
        fr_copy(x, o->nudged, base->size);
        for (int64_t j = 0; j < base->size; j++)
            FR_TRY(partial_derivative(o, j, *value, &gradient[j]));
    }
    if (!isfinite(*value) || !isfinite(fr_linalg()->sum(gradient, base->size))) *value = INFINITY;
    return FR_OK;
}

static fr_status linearise(fr_objective *base, const double *x, double *diagonal) {
    fr_function_objective *o = (fr_function_objective *)base;
    double value;
    fr_copy(x, o->centre, base->size);
    for (int64_t j = 0; j < base->size; j++) {
        diagonal[j] = 1;
        o->weight[j] = 1 / fr_size_of(o, x, j);
    }
    return o->f.product ? FR_OK : evaluate(base, x, &value, o->centre_gradient);
}

static fr_status hessian_product(fr_objective *base, const double *v, double *product) {
    fr_function_objective *o = (fr_function_objective *)base;
    const int64_t size = base->size;
    if (o->f.product) return stop_if(o, o->f.product(o->f.host, o->centre, v, product));
    for (int64_t j = 0; j < size; j++) product[j] = v[j] * o->weight[j];
    double h = o->f.has_gradient ? GRADIENT_STEP : NESTED_STEP, value = INFINITY;
    h /= fr_linalg()->largest(product, size);
    /* At the boundary of the domain, tries the other side and then shorter steps. */
    for (int k = 0; k < MOST_RETREATS && !isfinite(value) && isfinite(h); k++) {
        if (k) h /= k % 2 ? -1 : -100;
        fr_copy(o->centre, o->moved, size);
        fr_axpy(h, v, o->moved, size);
        FR_TRY(evaluate(base, o->moved, &value, product));
    }
    fr_axpy(-1, o->centre_gradient, product, size);
    fr_scale(isfinite(value) ? 1 / h : NAN, product, product, size);
    return FR_OK;
}

static fr_status hessian(fr_objective *base, const double *x, int64_t stride, bool in_float32,
                         fr_factor *h) {
    (void)stride, (void)in_float32;
    fr_function_objective *o = (fr_function_objective *)base;
    if (o->f.hessian) {
        FR_TRY(stop_if(o, o->f.hessian(o->f.host, x, h->r, h->ld)));
    } else {
        FR_TRY(linearise(base, x, h->r));
        for (int64_t j = 0; j < h->size; j++) {
            o->axis[j] = 1;
            FR_TRY(hessian_product(base, o->axis, h->r + j * h->ld));
            o->axis[j] = 0;
        }
    }
    for (int64_t i = 0; i < h->size; i++) {
        for (int64_t j = i + 1; j < h->size; j++)
            h->r[i * h->ld + j] = (h->r[i * h->ld + j] + h->r[j * h->ld + i]) / 2;
    }
    return FR_OK;
}

fr_status fr_function_init(fr_run *run, const fr_function_callbacks *f, const double *start,
                           fr_function_objective *o) {
    *o = (fr_function_objective){
        {run, f->size, evaluate, hessian, linearise, hessian_product, .black_box = true}, .f = *f};
    double **arrays[] = {&o->typical, &o->centre, &o->centre_gradient,
                         &o->weight,  &o->moved,  &o->nudged};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++)
        *arrays[k] = fr_alloc_unset(run, f->size, sizeof(double));
    o->axis = fr_doubles(run, f->size);
    FR_TRY(run->status);
    for (int64_t j = 0; j < f->size; j++) {
        double size = fabs(start[j]);
        o->typical[j] = size > 1e-100 && size < 1 ? size : 1;
    }
    return FR_OK;
}

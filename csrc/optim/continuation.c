#include "optim/continuation.h"

static const double FARTHEST = 2; /* times the last step in log alpha that a prediction may reach */

fr_status fr_continuation_init(fr_proximal *newton, fr_continuation *c) {
    const fr_objective *o = newton->objective;
    *c = (fr_continuation){.newton = newton};
    for (int k = 0; k < FR_REMEMBERED; k++)
        c->x[k] = fr_doubles(o->run, o->size), c->gradient[k] = fr_doubles(o->run, o->size);
    return o->run->status;
}

void fr_continuation_add(fr_continuation *c, double alpha) {
    double *x = c->x[FR_REMEMBERED - 1], *gradient = c->gradient[FR_REMEMBERED - 1];
    for (int k = FR_REMEMBERED - 1; k > 0; k--)
        c->x[k] = c->x[k - 1], c->gradient[k] = c->gradient[k - 1],
        c->log_alpha[k] = c->log_alpha[k - 1];
    fr_copy(c->newton->at.x, c->x[0] = x, c->newton->objective->size);
    fr_copy(c->newton->at.gradient, c->gradient[0] = gradient, c->newton->objective->size);
    c->log_alpha[0] = log(alpha), c->count = fr_min(c->count + 1, FR_REMEMBERED);
}

/* The polynomial through the newest `count` of `values`, at t. */
static void extrapolate(const fr_continuation *c, double *const *values, int64_t count, double t,
                        double *out) {
    fr_zero(out, c->newton->objective->size);
    for (int64_t k = 0; k < count; k++) {
        double weight = 1;
        for (int64_t l = 0; l < count; l++)
            weight *= l == k ? 1 : (t - c->log_alpha[l]) / (c->log_alpha[k] - c->log_alpha[l]);
        fr_axpy(weight, values[k], out, c->newton->objective->size);
    }
}

/* The minima have kinks where unknowns enter, but what the matrix H leaves unexplained, gradient -
 * H x, is nearly smooth in alpha. So that is extrapolated, and the model finds the kinks. */
static fr_status predict_by_matrix(fr_continuation *c, int64_t count, double t) {
    fr_proximal *n = c->newton;
    fr_quadratic *q = &n->matrix;
    extrapolate(c, c->x, count, t, n->step);
    extrapolate(c, c->gradient, count, t, n->target_gradient);
    for (int64_t j = 0; j < q->size; j++) n->step[j] = n->at.x[j] - n->step[j];
    FR_TRY(fr_quadratic_add_product(q, n->step, n->target_gradient));
    bool finished;
    fr_copy(n->at.x, n->next.x, q->size);
    FR_TRY(fr_quadratic_solve(q, 0, n->next.x, n->target_gradient, &finished));
    fr_shift_to_least(n->penalty, n->next.x);
    return FR_OK;
}

/* Without a matrix, each unknown goes on in a straight line, as far as its next kink. */
static void predict_by_line(fr_continuation *c, double t) {
    fr_proximal *n = c->newton;
    extrapolate(c, c->x, 2, t, n->next.x);
    for (int64_t j = 0; j < n->objective->size; j++) {
        const double x = n->at.x[j];
        const double low = fr_next_kink(n->penalty, j, x, -1),
                     high = fr_next_kink(n->penalty, j, x, 1);
        n->next.x[j] = fr_on_kink(n->penalty, j, x) ? x : fr_within(n->next.x[j], low, high);
    }
}

fr_status fr_continuation_predict(fr_continuation *c) {
    fr_proximal *n = c->newton;
    const double t = log(n->penalty->alpha);
    int64_t count = fr_min(c->count, 1);
    while (count < c->count &&
           c->log_alpha[0] - t <= FARTHEST * (c->log_alpha[count] - c->log_alpha[count - 1]) &&
           c->log_alpha[count] > c->log_alpha[count - 1])
        count++;
    fr_proximal_resume(n);
    if (n->by_matrix && !n->objective->sensitivity) return FR_OK; /* one step will be exact */
    if (n->by_matrix && n->matrix.h && count)
        FR_TRY(predict_by_matrix(c, count, t));
    else if (count > 1)
        predict_by_line(c, t);
    else
        return fr_proximal_start(n);
    return fr_proximal_try(n);
}

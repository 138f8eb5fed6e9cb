#include "optim/quasi_newton.h"
#include "runtime/parallel.h"

#include <math.h>

enum { STRIP = 16 }; /* rows */

typedef struct {
    fr_direction base;
    fr_update_rule *rule;
    double *h, *u;
    int64_t size, ld;
    bool informed; /* H has learnt something; until then it is not read */
    /* The operands of the sweep under way. */
    const double *v;
    double *product;
    fr_update update;
} quasi_newton;

static void multiply_strip(void *context, int64_t strip, int thread) {
    (void)thread;
    const quasi_newton *q = context;
    for (int64_t i = strip * STRIP; i < fr_min(q->size, (strip + 1) * STRIP); i++)
        q->product[i] = fr_dot(q->h + i * q->ld, q->v, q->size);
}

static void update_strip(void *context, int64_t strip, int thread) {
    (void)thread;
    const quasi_newton *q = context;
    const double *s = q->v, *u = q->u;
    for (int64_t i = strip * STRIP; i < fr_min(q->size, (strip + 1) * STRIP); i++) {
        fr_axpy(q->update.ss * s[i] + q->update.su * u[i], s, q->h + i * q->ld, q->size);
        fr_axpy(q->update.su * s[i] + q->update.uu * u[i], u, q->h + i * q->ld, q->size);
    }
}

static fr_status sweep(quasi_newton *q, fr_task *task, const double *v, double *product) {
    q->v = v, q->product = product;
    double work = (double)q->size * (double)q->size / 2;
    return fr_parallel_for(q->base.objective->run, fr_ceil_div(q->size, STRIP), work, task, q);
}

static fr_status propose(fr_direction *self, const fr_point *at, double goal, double *step) {
    (void)goal;
    quasi_newton *q = (quasi_newton *)self;
    if (q->informed) {
        FR_TRY(sweep(q, multiply_strip, at->gradient, step));
        fr_scale(-1, step, step, q->size);
    } else {
        fr_scale(-fr_first_rate(self->objective, at->gradient), at->gradient, step, q->size);
    }
    return FR_OK;
}

static void learn(fr_direction *self, const double *s, const double *y, double length) {
    (void)length;
    quasi_newton *q = (quasi_newton *)self;
    const double sy = fr_dot(s, y, q->size);
    if (!(sy > 0 && isfinite(1 / sy + sy))) return;
    if (!q->informed) {
        /* Both updates shrink an H that is too large sooner than they grow one that is too small,
         * so this is the larger of the two usual scales. */
        const double scale = fr_dot(s, s, q->size) / sy;
        fr_zero(q->h, q->size * q->ld);
        for (int64_t i = 0; i < q->size; i++) q->h[i * q->ld + i] = scale;
    }
    if (sweep(q, multiply_strip, y, q->u)) return;
    const double yu = fr_dot(y, q->u, q->size);
    q->informed = yu > 0 && isfinite(1 / yu + yu); /* rounding may have left H indefinite */
    if (!q->informed) return;
    q->update = q->rule(sy, yu);
    sweep(q, update_strip, s, NULL);
}

static bool restart(fr_direction *self) {
    quasi_newton *q = (quasi_newton *)self;
    bool was_informed = q->informed;
    q->informed = false;
    return was_informed;
}

fr_direction *fr_quasi_newton(fr_objective *objective, fr_update_rule *rule, double wolfe_c2) {
    quasi_newton *q = fr_alloc(objective->run, 1, sizeof *q);
    if (!q) return NULL;
    q->base = (fr_direction){objective, propose, learn, restart, .wolfe_c2 = wolfe_c2};
    q->rule = rule, q->size = objective->size, q->ld = fr_leading(q->size);
    q->h = fr_alloc_unset(objective->run, q->size, (size_t)q->ld * sizeof(double));
    q->u = fr_doubles(objective->run, q->size);
    if (objective->run->status) return NULL;
    q->h[0] = NAN; /* marks a matrix that was never written */
    return &q->base;
}

void fr_inverse_hessian(const fr_direction *direction, double *out) {
    const quasi_newton *q = (const quasi_newton *)direction;
    for (int64_t i = 0; i < q->size; i++) {
        for (int64_t j = 0; j < q->size; j++)
            out[i * q->size + j] = isnan(q->h[0]) ? i == j : q->h[i * q->ld + j];
    }
}

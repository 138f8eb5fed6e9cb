/* Newton's method. */
#include "optim/newton.h"

#include <math.h>

/* The rounding of a sum, relative to the size of its terms. */
static const double SUM_NOISE = 3e-14;

bool fr_hessian_fits(const fr_objective *objective) {
    double size = (double)objective->size, copies = objective->run->threads + 2;
    return !objective->underdetermined && size <= FR_LARGEST_MATRIX &&
           8 * size * size * copies <= objective->run->memory_limit / 2;
}

double fr_hessian_cost(const fr_objective *objective, int64_t stride) {
    double factor_work = fr_cholesky_work((double)objective->size);
    return (objective->hessian_work / (double)stride + factor_work) / objective->evaluate_work;
}

fr_status fr_metric_sample(fr_metric *m, const double *x) {
    fr_objective *objective = m->objective;
    if (!m->factor.r) {
        double size = (double)objective->size;
        FR_TRY(fr_require_memory(objective->run, 12 * size * size));
        FR_TRY(fr_factor_init(objective->run, &m->factor, objective->size, 0));
    }
    FR_TRY(objective->hessian(objective, x, m->stride, m->in_float32, &m->factor));
    fr_equilibrate(&m->factor);
    return FR_OK;
}

/* Drops the columns that differ from others by no more than the rounding of the input. */
static fr_status drop_rounding(fr_metric *m) {
    fr_objective *o = m->objective;
    const double coarsest = fr_coarsest(o);

    if (fr_least_kept_pivot(&m->factor) > coarsest * coarsest * (double)(4 * o->size)) return FR_OK;
    return fr_reveal_rank(o->run, &m->factor, 0, o->resolution);
}

/* The copy of column j that the factor keeps, if it keeps just one; otherwise -1. */
static int64_t lone_copy(const fr_factor *f, int64_t j, int64_t width) {
    int64_t kept = 0, at = -1;
    for (; j < f->size; j += width) {
        if (!fr_dropped(f, j)) kept++, at = j;
    }
    return kept == 1 ? at : -1;
}

static void remove_fixed(const fr_metric *m, double *v) {
    const int64_t size = m->factor.size;
    for (const double *w = m->fixed; w < m->fixed + m->fixed_count * size; w += size)
        fr_axpy(-fr_dot(w, v, size), w, v, size);
}

/* Of a dependent column's copies in the parts, the factor keeps one: the term that pins the parts'
 * common shift gives it a curvature that the data does not. Steps must leave that one alone too. */
static fr_status fix_lone_copies(fr_metric *m) {
    const fr_factor *f = &m->factor;
    m->fixed_count = 0;
    if (!m->objective->parts || f->rank == f->size) return FR_OK;
    const int64_t width = f->size / m->objective->parts;
    if (!m->fixed) m->fixed = fr_doubles(m->objective->run, width * f->size);
    FR_TRY(m->objective->run->status);
    for (int64_t j = 0; j < width; j++) {
        const int64_t at = lone_copy(f, j, width);
        if (at < 0) continue;
        double *w = m->fixed + m->fixed_count * f->size;
        fr_zero(w, f->size);
        w[at] = 1;
        fr_solve_lower(f, w);
        for (int64_t i = 0; i < f->size; i++) w[i] = fr_dropped(f, i) ? 0 : w[i];
        remove_fixed(m, w);
        fr_scale(1 / sqrt(fr_dot(w, w, f->size)), w, w, f->size);
        m->fixed_count++;
    }
    return FR_OK;
}

/* Two columns that differ by a share e of their spread give a curvature of e^2, which the matrix
 * loses from e = 1e-7 down. The gradient along their difference goes as e, and still shows it. */
static fr_status find_nearly_singular(fr_metric *m, const fr_point *at) {
    const fr_factor *f = &m->factor;
    const fr_objective *o = m->objective;
    m->nearly_singular = false;
    if (f->rank == f->size) return FR_OK;
    fr_allocation *mark = fr_mark(o->run);
    double *derivatives = fr_doubles(o->run, f->size), *v = fr_doubles(o->run, f->size);
    FR_TRY(o->run->status);
    /* What the forward solve leaves at a dropped column is the derivative along its null vector. */
    for (int64_t j = 0; j < f->size; j++) derivatives[j] = at->gradient[j] * f->unit[j];
    fr_solve_lower(f, derivatives);
    fr_copy(derivatives, v, f->size);
    fr_solve_upper(f, v);
    const double rounding = SUM_NOISE * (sqrt(fabs(at->value)) + sqrt(fr_dot(v, v, f->size)));
    for (int64_t j = 0; j < f->size && !m->nearly_singular; j++) {
        if (!fr_dropped(f, j) || !(fabs(derivatives[j]) > rounding + m->noise)) continue;
        fr_null_vector(f, j, v);
        m->nearly_singular =
            fabs(derivatives[j]) > (rounding + m->noise) * sqrt(fr_dot(v, v, f->size));
    }
    fr_release(o->run, mark);
    return FR_OK;
}

fr_status fr_metric_factor(fr_metric *m, const fr_point *at) {
    m->noise = 2 * fr_coarsest(m->objective) * sqrt(fabs(at->value));
    for (;;) {
        FR_TRY(fr_cholesky(m->objective->run, &m->factor, FR_LEAST_PIVOT));
        FR_TRY(drop_rounding(m));
        if (m->in_float32 && !(m->factor.least_pivot > FR_LEAST_FLOAT32_PIVOT))
            m->in_float32 = false;
        else if (m->stride > 1 && m->factor.rank < m->factor.size)
            m->stride = 1;
        else
            break;
        FR_TRY(fr_metric_sample(m, at->x));
    }
    FR_TRY(find_nearly_singular(m, at));
    return fix_lone_copies(m);
}

void fr_metric_solve(const fr_metric *m, double *v) {
    const fr_factor *f = &m->factor;
    for (int64_t j = 0; j < f->size; j++) v[j] *= f->unit[j];
    fr_solve_lower(f, v);
    remove_fixed(m, v);
    for (int64_t i = f->size - 1; i >= 0; i--) {
        const double *row = f->r + i * f->ld;
        if (!fr_dropped(f, i))
            v[i] = (v[i] - fr_dot(row + i + 1, v + i + 1, f->size - i - 1)) / row[i];
        else if (fabs(v[i]) > m->noise && v[i] * v[i] / FR_LEAST_PIVOT > m->goal / 10)
            v[i] /= FR_LEAST_PIVOT;
        else
            v[i] = 0;
    }
    for (int64_t j = 0; j < f->size; j++) v[j] *= f->unit[j];
}

typedef struct {
    fr_direction base;
    fr_metric metric;
} newton;

static fr_status propose(fr_direction *self, const fr_point *at, double goal, double *step) {
    fr_metric *metric = &((newton *)self)->metric;
    metric->goal = goal;
    FR_TRY(fr_metric_sample(metric, at->x));
    FR_TRY(fr_metric_factor(metric, at));
    fr_scale(-1, at->gradient, step, self->objective->size);
    fr_metric_solve(metric, step);
    self->nearly_singular = metric->nearly_singular;
    return FR_OK;
}

fr_direction *fr_newton(fr_objective *objective) {
    newton *self = fr_alloc(objective->run, 1, sizeof *self);
    if (!self) return NULL;
    self->metric = fr_metric_for(objective, 1);
    self->base =
        (fr_direction){objective, propose, .reliable = true, .factor = &self->metric.factor};
    return &self->base;
}

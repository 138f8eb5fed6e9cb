#include "glm/dependence.h"
#include "linalg/projection.h"
#include "runtime/random.h"

#include <math.h>

/* Squared lengths of the probe: one that leaves no doubt, and the least that may be no error. */
static const double CLEAR = 1e-4, FAINT = 1e-7;
static const double LEAST_PART = 1e-7; /* of an unknown that takes part in a dependence */
static const double LEAST_PIVOT = 1e-13;
static const double SPARE_WORK = 2e10; /* cycles */
enum { PROBE_PRODUCTS = 1000, MOST_FACTORED = 2048, MOST_ROUNDS = 6 };

static double squares(const fr_dependence *d, const double *v) {
    return fr_dot(v, v, d->o->base.size);
}

/* Sets the right side to H (x - d->out). */
static fr_status aim(fr_dependence *d, const double *x) {
    fr_objective *base = &d->o->base;
    for (int64_t j = 0; j < base->size; j++) d->spare[j] = x[j] - d->out[j];
    return base->hessian_product(base, d->spare, d->cg.residual);
}

/* Adds the solution to d->out, once the squared residual is `enough` or cg.products is `budget`.
 * Of all solutions, it is the shortest in the preconditioner's norm. */
static fr_status add_solution(fr_dependence *d, double enough, int64_t budget) {
    fr_cg *cg = &d->cg;
    fr_cg_start(cg, d->spare);
    for (bool moved = true; moved && cg->products < budget && squares(d, cg->residual) > enough;)
        FR_TRY(fr_cg_step(cg, d->spare, &moved));
    fr_axpy(1, d->spare, d->out, d->o->base.size);
    return FR_OK;
}

static fr_status refine_probe(fr_dependence *d) {
    const int64_t size = d->o->base.size;
    fr_zero(d->out, size);
    FR_TRY(aim(d, d->probe));
    FR_TRY(add_solution(d, 1e-9 * squares(d, d->cg.residual), d->cg.products + 2 * d->products));
    fr_axpy(-1, d->out, d->probe, size);
    fr_glm_centre_scores(d->o, d->probe);
    return FR_OK;
}

fr_status fr_find_dependence(fr_glm_objective *o, const double *x, fr_dependence *d) {
    fr_objective *base = &o->base;
    const int64_t size = base->size;
    fr_cg *cg = &d->cg;
    *d = (fr_dependence){.o = o, .probe = fr_doubles(base->run, size)};
    d->out = fr_doubles(base->run, size), d->spare = fr_doubles(base->run, size);
    FR_TRY(fr_cg_init(cg, base));
    FR_TRY(fr_cg_linearise(cg, x));
    for (int64_t j = 0; j < size; j++)
        d->probe[j] = fr_glm_held(o, j) ? 0 : fr_uniform((uint64_t)j) - 0.5;
    FR_TRY(aim(d, d->probe));
    const double energy = fr_dot(d->probe, cg->residual, size) / 2;
    const bool coarse = fr_is_coarse(base);
    double unseen = LEAST_PIVOT * energy, *rest = d->spare;
    fr_cg_start(cg, d->out);
    for (bool moved = true;
         moved && cg->products < PROBE_PRODUCTS && energy - cg->energy > unseen;) {
        FR_TRY(fr_cg_step(cg, d->out, &moved));
        if (!coarse) continue;
        for (int64_t j = 0; j < size; j++) rest[j] = d->probe[j] - d->out[j];
        fr_glm_centre_scores(o, rest);
        unseen = fmax(LEAST_PIVOT * energy, fr_cg_rounding(cg, rest));
    }
    fr_axpy(-1, d->out, d->probe, size);
    fr_glm_centre_scores(o, d->probe);
    double diagonal = 0;
    for (int64_t j = 0; j < size; j++) diagonal += d->probe[j] * d->probe[j] / cg->inverse[j];
    if (coarse && 2 * fr_cg_rounding(cg, d->probe) > LEAST_PIVOT * diagonal) d->blur = sqrt(unseen);
    d->products = cg->products + 1, d->settled = energy - cg->energy <= unseen;
    const double left = squares(d, d->probe);
    if (d->settled && !d->blur && left > FAINT && left < CLEAR) FR_TRY(refine_probe(d));
    d->found = d->settled && squares(d, d->probe) > FAINT;
    return FR_OK;
}

/* The user's coefficient for an unknown of 1; zero for an intercept, whose size does not count. */
static double unit_of(const fr_glm_objective *o, int64_t at) {
    return at % o->width ? o->columns.standardisation.scale[at % o->width - 1] : 0;
}

/* Factors the Hessian of the `count` unknowns that take part, at a product for each. */
static fr_status factor_members(fr_dependence *d, int64_t count) {
    const int64_t *members = d->members;
    fr_factor *f = &d->factor;
    fr_objective *base = &d->o->base;
    FR_TRY(fr_factor_init(base->run, f, count, 0));
    fr_zero(d->spare, base->size);
    for (int64_t a = 0; a < count; a++) {
        d->spare[members[a]] = 1;
        FR_TRY(base->hessian_product(base, d->spare, d->out));
        FR_TRY(fr_poll(base->run));
        d->spare[members[a]] = 0;
        for (int64_t b = a; b < count; b++) f->r[a * f->ld + b] = d->out[members[b]];
    }
    fr_equilibrate(f);
    FR_TRY(fr_cholesky(base->run, f, LEAST_PIVOT));
    if (!fr_is_coarse(base)) return FR_OK;
    for (int64_t a = 0; a < count; a++) d->out[a] = base->resolution[members[a]];
    return fr_reveal_rank(base->run, f, 0, d->out);
}

fr_status fr_shorten_by_factor(fr_dependence *d, double *x) {
    fr_run *run = d->o->base.run;
    const fr_factor f = d->factor;
    const int64_t *members = d->members, count = f.size;
    if (f.rank == count) return FR_OK;
    double *span = fr_doubles(run, (count - f.rank) * count), *unit = d->out, *own = d->spare;
    FR_TRY(run->status);
    double least = INFINITY;
    for (int64_t a = 0; a < count; a++)
        if ((unit[a] = unit_of(d->o, members[a])) > 0) least = fmin(least, unit[a]);
    for (int64_t a = 0; a < count; a++) {
        if (unit[a] == 0) unit[a] = 1e-10 * fmin(least, 1);
        own[a] = x[members[a]] * unit[a];
    }
    double *v = span;
    for (int64_t a = 0; a < count; a++) {
        if (!fr_dropped(&f, a)) continue;
        fr_null_vector(&f, a, v);
        for (int64_t b = 0; b < count; b++) v[b] *= fabs(v[b]) > 1e-9 ? f.unit[b] * unit[b] : 0;
        v += count;
    }
    FR_TRY(fr_shorten(run, span, count - f.rank, own, 1, count, 0));
    for (int64_t a = 0; a < count; a++) x[members[a]] = own[a] / unit[a];
    return FR_OK;
}

/* Many take part: solves H out = H x in the user's norm. Whatever error a later step mended would
 * land on the columns of the smallest values, so the rounds go on to the rounding of x. */
static fr_status shorten_by_products(fr_dependence *d, const int64_t *members, int64_t count,
                                     int64_t budget, double *x, bool *shortest) {
    const int64_t size = d->o->base.size;
    fr_cg *cg = &d->cg;
    double least = INFINITY, mean = 0;
    for (int64_t a = 0; a < count; a++)
        if (unit_of(d->o, members[a]) > 0) least = fmin(least, unit_of(d->o, members[a]));
    for (int64_t a = 0; a < count; a++) {
        const double unit = unit_of(d->o, members[a]);
        mean += (d->spare[a] = unit > 0 ? (least / unit) * (least / unit) : 0) / (double)count;
    }
    /* The norm of the others is of no account, and may as well suit the solver. */
    for (int64_t j = 0; j < size; j++) cg->inverse[j] = fr_glm_held(d->o, j) ? 0 : mean;
    for (int64_t a = 0; a < count; a++)
        if (unit_of(d->o, members[a]) > 0) cg->inverse[members[a]] = d->spare[a];
    /* Off the means, a null vector moves the intercept too, whose size must not count. */
    for (int64_t j = 0; d->o->off_centre && j < size; j += d->o->width) cg->inverse[j] *= 1e8;
    cg->flat = 1e-30;
    fr_zero(d->out, size);
    FR_TRY(aim(d, x));
    double left = squares(d, cg->residual), before = INFINITY;
    const double first = left, rounding = 1e-30 * first;
    for (int round = 0; round < MOST_ROUNDS && left > rounding && left < before / 100; round++) {
        FR_TRY(add_solution(d, fmax(1e-20 * left, rounding / 10), budget));
        FR_TRY(aim(d, x));
        before = left, left = squares(d, cg->residual);
    }
    *shortest = left <= 1e-22 * first;
    if (left < first) fr_copy(d->out, x, size);
    return FR_OK;
}

/* Whether it would gain nothing to know just which unknowns take part. */
static bool most_take_part(const fr_dependence *d) {
    const fr_glm_objective *o = d->o;
    double least = INFINITY, most = 0;
    int64_t clear = 0;
    for (int64_t j = 0; j < o->base.size; j++) {
        clear += fabs(d->probe[j]) > 1e-3;
        if (unit_of(o, j) > 0) least = fmin(least, unit_of(o, j)), most = fmax(most, unit_of(o, j));
    }
    return o->width > o->model.data->x->rows || (2 * clear > o->base.size && most < 30 * least);
}

fr_status fr_shorten_dependent(fr_dependence *d, double *x, bool *shortest) {
    fr_objective *base = &d->o->base;
    const bool all = most_take_part(d) && !d->blur;
    int64_t *members = fr_alloc_unset(base->run, base->size, sizeof *members), count = 0;
    FR_TRY(base->run->status);
    d->members = members;
    if (!all && !d->blur) FR_TRY(refine_probe(d));
    for (int64_t j = 0; j < base->size; j++)
        if (!fr_glm_held(d->o, j) && (all || fabs(d->probe[j]) > LEAST_PART + d->blur))
            members[count++] = j;
    const int64_t budget =
        200 * d->products + (int64_t)(SPARE_WORK / (base->evaluate_work + 10 * (double)base->size));
    const bool few = count <= MOST_FACTORED;
    *shortest = !count;
    /* Columns of like size take about as many products as the probe did. */
    if ((count > 2 * d->products && !(d->blur && few)) || base->underdetermined) {
        const int64_t allowed = few && !base->underdetermined ? count : budget;
        double *trial = d->probe;
        fr_copy(x, trial, base->size);
        FR_TRY(shorten_by_products(d, members, count, d->cg.products + allowed, trial, shortest));
        if (*shortest || !few) fr_copy(trial, x, base->size);
    }
    if (*shortest || !few) return FR_OK;
    *shortest = true;
    FR_TRY(factor_members(d, count));
    return fr_shorten_by_factor(d, x);
}

bool *fr_redundant(const fr_dependence *d) {
    if (!fr_is_coarse(&d->o->base) || d->factor.rank == d->factor.size) return NULL;
    bool *redundant = fr_alloc(d->o->base.run, d->o->base.size, sizeof *redundant);
    for (int64_t a = 0; redundant && a < d->factor.size; a++)
        redundant[d->members[a]] = fr_dropped(&d->factor, a);
    return redundant;
}

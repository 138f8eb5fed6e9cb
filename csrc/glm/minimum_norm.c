#include "glm/minimum_norm.h"
#include "glm/diagnosis.h"
#include "linalg/projection.h"
#include "optim/newton.h"
#include "optim/newton_cg.h"
#include "runtime/random.h"

static const double NULL_NOISE = 1e-8; /* an entry of a null vector below this is rounding */
/* Unknowns this many times larger than the predictors that they add up to lose enough digits on the
 * way to the minimum norm to need a step more. */
static const double HEAVY_CANCELLATION = 300;
/* A random vector has a squared length of about 1 / 12 in each null direction. Below this, what is
 * left of it is the error of the solve. */
static const double LEAST_NULL_PART = 1e-7;
static const double GRADIENT_ROUNDING = 1e-13; /* relative to its terms */
/* Squared residuals, as shares of the first: where a solve ends, and what counts as solved. */
static const double ROUNDED_RESIDUAL = 1e-30, SOLVED_RESIDUAL = 1e-22;
enum { PROBE_PRODUCTS = 1000 }; /* several times what a search takes, if products suit it at all */

/* Rows on a boundary may hold so much of the curvature that other directions seem to have none, so
 * dependent columns are then sought under the squared loss. Returns the family to go back to. */
static fr_family use_even_curvature(fr_glm_objective *o) {
    fr_family own = o->family, squared = own;
    squared.loss = fr_loss_named("squared");
    if (fr_is_confined(o) && !own.extras) fr_glm_use_family(o, squared);
    return own;
}

/* How many times larger the unknowns are than the predictors that they add up to. */
static double cancellation(const fr_glm_objective *o, const fr_factor *f, const double *x,
                           double *spare) {
    /* With a free shift, the factor has a term that is not the data's. But the predictors are then
     * log odds, of about 1. */
    if (o->free_shift) return fr_linalg()->largest(x, f->size);
    double energy = 0;
    for (int64_t j = 0; j < f->size; j++) spare[j] = x[j] / f->unit[j];
    for (int64_t i = 0; i < f->size; i++)
        energy += pow(fr_dot(f->r + i * f->ld + i, spare + i, f->size - i), 2);
    return fr_linalg()->largest(spare, f->size) / sqrt(energy);
}

/* Projects x along the null vectors of the factored Hessian. */
static fr_status by_factor(fr_glm_objective *o, const fr_factor *f, fr_options options, double *x,
                           fr_result *result) {
    const int64_t size = o->coefficients;
    const double large = cancellation(o, f, x, result->search.last_step);
    const double noise = NULL_NOISE / fmax(1, large / 10);
    double *span = fr_doubles(o->base.run, (f->size - f->rank) * f->size), *v = span;
    FR_TRY(o->base.run->status);
    for (int64_t j = 0; j < size; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        /* In the user's units, noise on a column of tiny values would swamp the rest. */
        for (int64_t i = 0; i < f->size; i++) v[i] = fabs(v[i]) > noise ? v[i] * f->unit[i] : 0;
        FR_TRY(fr_classify_flat(o, v, result));
        if (result->separation) break;
        fr_glm_to_user(o, v);
        v += size;
    }
    fr_glm_to_user(o, x);
    if (result->separation) return FR_OK;
    FR_TRY(fr_project_out(o->base.run, span, (v - span) / size, x, 1, size, o->width));
    if (!(large > HEAVY_CANCELLATION)) return FR_OK;
    fr_glm_from_user(o, x);
    FR_TRY(fr_search_on(fr_newton(&o->base), options, x, &result->search));
    fr_glm_to_user(o, x);
    return FR_OK;
}

/* Conjugate gradients on H out = H v give the solution of least norm, in the preconditioner's
 * metric. Restarts them until they stop gaining, and sets `left` to the share of the squared
 * residual that remains. `spare` is scratch. */
static fr_status project(fr_cg *cg, const double *v, double share, int64_t budget, double *out,
                         double *spare, double *left) {
    fr_objective *o = cg->objective;
    double first = 0, before = INFINITY;
    fr_zero(out, o->size);
    for (budget += cg->products;; fr_axpy(1, spare, out, o->size)) {
        for (int64_t j = 0; j < o->size; j++) spare[j] = v[j] - out[j];
        FR_TRY(o->hessian_product(o, spare, cg->residual));
        const double squares = fr_dot(cg->residual, cg->residual, o->size);
        if (!first) first = squares;
        *left = first ? squares / first : 0;
        if (*left <= share || !(squares < before / 100)) return FR_OK;
        /* The residual that the iteration keeps drifts from the true one after ten digits. */
        const double enough = fmax(1e-20 * squares, share * first / 10);
        fr_cg_start(cg, spare);
        for (bool moved = true; moved && cg->products < budget &&
                                fr_dot(cg->residual, cg->residual, o->size) > enough;)
            FR_TRY(fr_cg_step(cg, spare, &moved));
        before = squares;
    }
}

/* Makes the preconditioner's metric the user's, for the unknowns that have a part in `null`. That
 * of the others is of no account, and may as well suit the solver. */
static void use_user_metric(const fr_glm_objective *o, const double *null, fr_cg *cg) {
    double least = INFINITY, sum = 0, count = 0;
    for (int64_t j = 0; j < o->base.size; j++) {
        const bool counts = fr_glm_unit(o, j) > 0 && fabs(null[j]) > LEAST_NULL_PART;
        cg->inverse[j] = counts ? fr_glm_unit(o, j) : 0;
        if (counts) least = fmin(least, cg->inverse[j]), count++;
    }
    for (int64_t j = 0; j < o->base.size; j++) {
        if (cg->inverse[j]) sum += cg->inverse[j] = pow(least / cg->inverse[j], 2);
    }
    for (int64_t j = 0; j < o->base.size; j++) {
        if (!cg->inverse[j] && !fr_glm_is_fixed(o, j)) cg->inverse[j] = sum / count;
    }
    /* Off the means, a null vector moves the intercept too, whose size must not count. */
    for (int64_t j = 0; o->off_centre && j < o->coefficients; j += o->width) cg->inverse[j] *= 1e8;
    cg->flat = ROUNDED_RESIDUAL;
}

/* u'v in the preconditioner's metric. */
static double metric_dot(const fr_cg *cg, const double *u, const double *v) {
    double sum = 0;
    for (int64_t j = 0; j < cg->objective->size; j++)
        sum += cg->inverse[j] ? u[j] * v[j] / cg->inverse[j] : 0;
    return sum;
}

/* Without a factor: the part of a random vector that H does not see shows which columns are
 * dependent, if any. */
static fr_status by_products(fr_glm_objective *o, fr_options options, double *x,
                             fr_result *result) {
    fr_run *run = o->base.run;
    const int64_t size = o->base.size;
    double *null = fr_doubles(run, size), *out = fr_doubles(run, size), left;
    double *spare = fr_doubles(run, size);
    fr_cg cg;
    FR_TRY(fr_cg_init(&cg, &o->base));
    const fr_family own = use_even_curvature(o);
    FR_TRY(fr_cg_linearise(&cg, x));
    fr_glm_use_family(o, own);
    for (int64_t j = 0; j < size; j++)
        null[j] = fr_glm_is_fixed(o, j) ? 0 : fr_uniform((uint64_t)j) - 0.5;
    /* Half the digits show whether there is such a part, and the rest just where it lies. */
    for (int round = 0; round < 2; round++) {
        FR_TRY(project(&cg, null, round ? 1e-9 : 1e-13, PROBE_PRODUCTS, out, spare, &left));
        fr_axpy(-1, out, null, size);
        fr_glm_centre_outputs(o, null);
        if ((!round && left > 1e-13) || fr_dot(null, null, size) <= LEAST_NULL_PART) return FR_OK;
    }
    FR_TRY(fr_classify_flat(o, null, result));
    if (result->separation) return FR_OK;
    /* A derivative along it, beyond rounding, shows that the columns are only nearly dependent. */
    fr_point at;
    FR_TRY(fr_glm_remember(o, x, &at));
    const double noise = (GRADIENT_ROUNDING + 2 * fr_coarsest(&o->base)) *
                         sqrt(o->traits.negligible + fabs(at.value));
    const double derivative =
        fabs(fr_dot(at.gradient, null, size)) / sqrt(fr_dot(null, null, size));
    result->search.nearly_singular =
        derivative > noise + GRADIENT_ROUNDING * sqrt(fr_dot(x, x, size));
    if (result->search.nearly_singular) return FR_OK;
    use_user_metric(o, null, &cg);
    FR_TRY(project(&cg, x, ROUNDED_RESIDUAL, FR_MOST_PRODUCTS, out, spare, &left));
    result->norm_unsure = !(left <= SOLVED_RESIDUAL);
    if (result->norm_unsure) return FR_OK;
    /* A search that went far along it hides that derivative in rounding. But a projection leaves no
     * part along a true null vector, and here it would leave most of x. */
    result->search.nearly_singular = 2 * pow(metric_dot(&cg, out, null), 2) >
                                     metric_dot(&cg, x, x) * metric_dot(&cg, null, null);
    if (result->search.nearly_singular) return FR_OK;
    fr_copy(out, x, size);
    /* The projection's error counts against the objective, and a step more mends it. */
    FR_TRY(fr_glm_remember(o, x, &at));
    const double goal =
        options.tolerance * fabs(at.value) + FR_ROUNDING_MARGIN * o->traits.negligible;
    if (at.value <= result->search.value + goal) return FR_OK;
    return fr_search_on(fr_newton_cg(&o->base), options, x, &result->search);
}

fr_status fr_minimum_norm(fr_glm_objective *o, fr_options options, double *x, fr_result *result) {
    const bool sought = result->search.outcome == FR_CONVERGED && !result->separation;
    const fr_factor *f = sought ? result->search.factor : NULL;
    fr_metric even = {.objective = &o->base, .stride = 1};
    if (f && f->rank < f->size && fr_is_confined(o)) {
        const fr_family own = use_even_curvature(o);
        FR_TRY(fr_metric_sample(&even, x));
        FR_TRY(fr_metric_factor(&even, &(fr_point){x, o->null_model, 0}));
        fr_glm_use_family(o, own);
        f = &even.factor, result->search.nearly_singular = false;
    }
    if (sought && !f && o->unpenalised > 1) FR_TRY(by_products(o, options, x, result));
    if (f) result->rank = f->rank - o->family.extras;
    for (int64_t at = 0; f && at < o->coefficients; at++)
        result->rank -= at % o->width == 0 || fr_glm_is_fixed(o, at);
    if (f && f->rank < f->size) return by_factor(o, f, options, x, result);
    fr_glm_to_user(o, x);
    return FR_OK;
}

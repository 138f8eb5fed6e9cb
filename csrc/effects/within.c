#include "effects/within.h"
#include "design/columns.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

#include <math.h>
#include <string.h>

/* A preconditioner is judged by its progress in so many iterations. It is strengthened if at that
 * rate more are left than building the next one costs. */
enum { TRIAL_ITERATIONS = 5, BLOCKS_COST = 25, PAIRS_COST = 100 };
enum { MOST_ITERATIONS = 10000 }; /* a guard: the hardest panels known take a few hundred */
/* The residuals of a column that the effects explain vanish. So for the tolerance, their squares
 * count as at least this share of those of M z. */
static const double LEAST_SHARE = 1e-6;

typedef struct {
    fr_run *run;
    fr_within_job *job;
    fr_sweep sweep;
    fr_schur_preconditioner preconditioner;
    fr_preconditioning built;
    /* The sums of two sweeps. The first becomes the residual of the system. */
    fr_quad *right_sum, *product_sum;
    fr_quad *solution, *direction, *preconditioned;
} solver;

static fr_status run_sweep(solver *s, fr_sweep_task *task, const fr_quad *u, int64_t size,
                           fr_quad *total) {
    const fr_effects *e = s->sweep.effects;
    s->sweep.u = u;
    fr_sum sum = {.terms = e->tasks,
                  .size = FR_QUAD * FR_SWEEP_SQUARES + size,
                  .term_work = (double)(e->places * (4 + 4 * e->others)) / (double)e->tasks,
                  .context = &s->sweep,
                  .add = task};
    return fr_parallel_sum(s->run, &sum, (double *)total);
}

static void dot(const fr_quad *a, const fr_quad *b, int64_t count, fr_quad *out) {
    fr_quad sum = {0};
    for (int64_t j = 0; j < count; j++) sum += a[j] * b[j];
    *out = sum;
}

static fr_status build_preconditioner(solver *s) {
    while (s->built < s->job->preconditioning)
        FR_TRY(fr_strengthen(s->run, &s->preconditioner, ++s->built, s->sweep.weights));
    return FR_OK;
}

/* `excess` is the most by which a column's squared error passes its tolerance. */
static bool is_slow(fr_preconditioning kind, double excess_before, double excess) {
    const double left = TRIAL_ITERATIONS * log(excess), gained = log(excess_before / excess);
    return kind < FR_BY_PAIRS &&
           left > gained * (kind == FR_BY_DIAGONAL ? BLOCKS_COST : PAIRS_COST);
}

/* Conjugate gradients for four right sides, each with its own step lengths. */
static fr_status solve(solver *s) {
    const int64_t count = s->sweep.effects->unknowns;
    const double tolerance = s->job->tolerance;
    fr_quad *r = s->right_sum + FR_SWEEP_SQUARES, *product = s->product_sum + FR_SWEEP_SQUARES;
    fr_quad *direction = s->direction, *preconditioned = s->preconditioned;
    const fr_quad least = LEAST_SHARE * s->right_sum[FR_FOUND_SQUARES];
    fr_quad squares = s->right_sum[FR_FOUND_SQUARES]; /* of the residuals, so far */
    fr_quad error, error_before = {0};                /* r'S^-1 r, by the preconditioner */
    double excess_before = INFINITY;
    for (int64_t iteration = 0, trial = 0;; iteration++, trial++, s->job->iterations++) {
        fr_precondition_schur(&s->preconditioner, (const double *)(r + count), r, preconditioned);
        dot(r, preconditioned, count, &error);
        fr_quad kept = {0}, step = {0}, curvature;
        double excess = 0;
        for (int k = 0; k < FR_QUAD; k++) {
            const double allowed = tolerance * tolerance * fmax(squares[k], least[k]);
            if (!(error[k] > allowed)) error[k] = 0;
            if (error[k] > 0) excess = fmax(excess, error[k] / allowed);
            if (error_before[k] > 0) kept[k] = error[k] / error_before[k];
        }
        if (excess == 0) return FR_OK;
        if (iteration == MOST_ITERATIONS) return s->job->converged = false, FR_OK;
        if (trial % TRIAL_ITERATIONS == 0) {
            if (trial && is_slow(s->built, excess_before, excess)) {
                s->job->preconditioning++;
                FR_TRY(build_preconditioner(s));
                error_before = (fr_quad){0}, trial = -1; /* start again from here */
                continue;
            }
            excess_before = excess;
        }
        for (int64_t j = 0; j < count; j++) direction[j] = preconditioned[j] + kept * direction[j];
        FR_TRY(run_sweep(s, fr_sweeps()->product, direction, FR_QUAD * count, s->product_sum));
        dot(direction, product, count, &curvature);
        for (int k = 0; k < FR_QUAD; k++) step[k] = curvature[k] > 0 ? error[k] / curvature[k] : 0;
        for (int64_t j = 0; j < count; j++)
            s->solution[j] += step * direction[j], r[j] -= step * product[j];
        squares -= step * error, error_before = error;
    }
}

static fr_status transform_quad(solver *s, int64_t quad) {
    const fr_effects *e = s->sweep.effects;
    const int64_t stride = s->sweep.stride;
    fr_quad *squares = (fr_quad *)s->job->squares + quad, last[FR_SWEEP_SQUARES];
    s->sweep.z = (fr_quad *)s->job->z + quad;
    s->sweep.means = (fr_quad *)s->job->coefficients + quad;
    memset(s->solution, 0, (size_t)e->unknowns * sizeof *s->solution);
    if (e->others) {
        const int64_t size = (FR_QUAD + 1) * e->unknowns;
        FR_TRY(run_sweep(s, fr_sweeps()->right_side, NULL, size, s->right_sum));
        FR_TRY(solve(s));
    }
    FR_TRY(run_sweep(s, fr_sweeps()->residuals, s->solution, 0, last));
    for (int64_t j = 0; j < e->unknowns; j++)
        s->sweep.means[(e->groups + j) * stride] += s->solution[j];
    const fr_quad *first = e->others ? s->right_sum : last;
    squares[0] = first[FR_GIVEN_SQUARES];
    squares[stride] = first[FR_FOUND_SQUARES], squares[2 * stride] = last[FR_FOUND_SQUARES];
    if (!isfinite(fr_linalg()->sum((const double *)squares, FR_QUAD)))
        s->run->status = FR_NOT_FINITE;
    return s->run->status;
}

static fr_status transform(solver *s) {
    const fr_effects *e = s->sweep.effects;
    fr_run *run = s->run;
    FR_TRY(fr_weights_by_place(run, e, s->job->weights, &s->sweep.weights));
    const int64_t with_diagonal = e->unknowns + fr_ceil_div(e->unknowns, FR_QUAD);
    s->right_sum = fr_alloc(run, FR_SWEEP_SQUARES + with_diagonal, sizeof(fr_quad));
    s->product_sum = fr_alloc(run, FR_SWEEP_SQUARES + e->unknowns, sizeof(fr_quad));
    s->solution = fr_alloc(run, 3 * e->unknowns, sizeof(fr_quad));
    FR_TRY(run->status);
    s->direction = s->solution + e->unknowns, s->preconditioned = s->direction + e->unknowns;
    FR_TRY(build_preconditioner(s));
    for (int64_t quad = 0; quad < s->sweep.stride; quad++) FR_TRY(transform_quad(s, quad));
    return FR_OK;
}

fr_status fr_take_within(fr_run *run, const fr_effects *effects, fr_within_job *job) {
    fr_allocation *mark = fr_mark(run);
    solver s = {.run = run,
                .job = job,
                .sweep = {effects, .stride = job->width / FR_QUAD},
                .preconditioner = {.effects = effects}};
    job->converged = true;
    transform(&s);
    fr_release(&s.preconditioner.memory, NULL);
    fr_release(run, mark);
    return run->status;
}

typedef struct {
    const uint8_t *dropped;
    int64_t width;
    double *z;
} loading;

static void load_block(void *context, fr_block *block, double *sum) {
    (void)sum;
    const loading l = *(const loading *)context;
    const int64_t columns = block->x->columns, ld = fr_padded(l.width);
    const double *offset = block->data->offset;
    double *y = block->arrays, *rows = y + block->ld;
    fr_block_targets(block->data, block, y);
    if (columns) block->x->ops->rows(block, block->weight, rows, ld);
    for (int64_t i = 0, row = block->start; i < block->rows; i++, row++) {
        const bool kept = !(l.dropped && l.dropped[row]);
        fr_quad *to = (fr_quad *)(l.z + row * l.width);
        for (int64_t q = 0; q < l.width / FR_QUAD; q++)
            to[q] = kept ? ((const fr_quad *)(rows + i * ld))[q] : (fr_quad){0};
        if (kept) l.z[row * l.width + columns] = offset ? y[i] - offset[row] : y[i];
    }
}

fr_status fr_load_columns(fr_run *run, const fr_data *data, const uint8_t *dropped, int64_t width,
                          double *z) {
    fr_standardisation standardisation;
    FR_TRY(fr_no_standardisation(run, data->x->columns, &standardisation));
    fr_data unweighted = *data;
    unweighted.weights = NULL;
    fr_pass pass = {.data = &unweighted,
                    .standardisation = data->x->columns ? &standardisation : NULL,
                    .use = FR_USE_ROWS,
                    .outputs = 1,
                    .arrays = 1 + fr_padded(width),
                    .row_work = 4 * (double)width,
                    .context = &(loading){dropped, width, z},
                    .visit = load_block};
    return fr_run_pass(run, &pass, NULL);
}

#include "effects/within.h"
#include "design/columns.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

#include <math.h>
#include <string.h>

/* Every TRIAL_ITERATIONS, the rate of convergence predicts how many iterations are left. If that is
 * more than the next preconditioner costs to build, counted in iterations, then it is built. */
enum { TRIAL_ITERATIONS = 5, BLOCKS_COST = 25, PAIRS_COST = 100 };
enum { MOST_ITERATIONS = 10000 }; /* a guard: the hardest panels known take a few hundred */
/* The residuals of a column that the effects explain vanish. So for the tolerance, their squares
 * count as at least this share of those of M z. */
static const double LEAST_SHARE = 1e-6;

enum { MOST_COLUMNS = FR_QUAD * FR_MOST_QUADS };

/* Its vectors are [unknown][the sweep's quads]. */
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

/* A value for each of the sweep's columns. */
typedef union {
    double column[MOST_COLUMNS];
    fr_quad quad[FR_MOST_QUADS];
} by_column;

/* `size` counts the doubles of the sum that follow its squares. */
static fr_status run_sweep(solver *s, fr_sweep_task *task, const fr_quad *u, int64_t size,
                           fr_quad *total) {
    const fr_effects *e = s->sweep.effects;
    const int64_t row_work = (2 + 2 * s->sweep.quads) * (1 + e->others);
    s->sweep.u = u;
    fr_sum sum = {.terms = e->tasks,
                  .size = FR_QUAD * s->sweep.quads * FR_SWEEP_SQUARES + size,
                  .term_work = (double)(e->places * row_work) / (double)e->tasks,
                  .context = &s->sweep,
                  .add = task};
    return fr_parallel_sum(s->run, &sum, (double *)total);
}

static fr_status build_preconditioner(solver *s) {
    while (s->built < s->job->preconditioning)
        FR_TRY(fr_strengthen(s->run, &s->preconditioner, ++s->built, s->sweep.weights));
    return FR_OK;
}

/* `excess` is the largest ratio of a column's squared error to the one that is allowed. */
static bool is_slow(fr_preconditioning kind, double excess_before, double excess) {
    const double left = TRIAL_ITERATIONS * log(excess), gained = log(excess_before / excess);
    return kind < FR_BY_PAIRS &&
           left > gained * (kind == FR_BY_DIAGONAL ? BLOCKS_COST : PAIRS_COST);
}

/* Conjugate gradients for the sweep's columns, each with its own step lengths. */
static fr_status solve(solver *s) {
    const fr_sweep_kernels *kernels = fr_sweeps();
    const int64_t count = s->sweep.effects->unknowns, quads = s->sweep.quads;
    const int64_t columns = FR_QUAD * quads, skipped = FR_SWEEP_SQUARES * quads;
    const double tolerance = s->job->tolerance;
    fr_quad *r = s->right_sum + skipped, *product = s->product_sum + skipped;
    const double *diagonal = (const double *)(r + count * quads);
    const double *first_squares = (const double *)(s->right_sum + FR_FOUND_SQUARES * quads);
    by_column squares;                   /* of the residuals, so far */
    by_column error, error_before = {0}; /* r'S^-1 r, by the preconditioner */
    double excess_before = INFINITY;
    fr_copy(first_squares, squares.column, columns);
    for (int64_t iteration = 0, trial = 0;; iteration++, trial++, s->job->iterations++) {
        fr_precondition_schur(&s->preconditioner, diagonal, quads, r, s->preconditioned);
        kernels->dots(r, s->preconditioned, count, quads, error.quad);
        by_column momentum = {0}, step, minus_step, curvature;
        double excess = 0;
        for (int64_t k = 0; k < columns; k++) {
            const double size = fmax(squares.column[k], LEAST_SHARE * first_squares[k]);
            const double allowed = tolerance * tolerance * size;
            if (!(error.column[k] > allowed)) error.column[k] = 0;
            if (error.column[k] > 0) excess = fmax(excess, error.column[k] / allowed);
            if (error_before.column[k] > 0)
                momentum.column[k] = error.column[k] / error_before.column[k];
        }
        if (excess == 0) return FR_OK;
        if (iteration == MOST_ITERATIONS) return s->job->converged = false, FR_OK;
        if (trial % TRIAL_ITERATIONS == 0) {
            if (trial && is_slow(s->built, excess_before, excess)) {
                s->job->preconditioning++;
                FR_TRY(build_preconditioner(s));
                error_before = (by_column){0}, trial = -1; /* start again from here */
                continue;
            }
            excess_before = excess;
        }
        kernels->combine(s->preconditioned, momentum.quad, s->direction, count, quads,
                         s->direction);
        FR_TRY(run_sweep(s, kernels->product, s->direction, count * columns, s->product_sum));
        kernels->dots(s->direction, product, count, quads, curvature.quad);
        for (int64_t k = 0; k < columns; k++) {
            step.column[k] = curvature.column[k] > 0 ? error.column[k] / curvature.column[k] : 0;
            minus_step.column[k] = -step.column[k];
            squares.column[k] -= step.column[k] * error.column[k];
        }
        kernels->combine(s->solution, step.quad, s->direction, count, quads, s->solution);
        kernels->combine(r, minus_step.quad, product, count, quads, r);
        error_before = error;
    }
}

/* Transforms the quads from `first` to before `end`. */
static fr_status transform_quads(solver *s, int64_t first, int64_t end) {
    const fr_effects *e = s->sweep.effects;
    const int64_t stride = s->sweep.stride, quads = s->sweep.quads = end - first;
    fr_quad *squares = (fr_quad *)s->job->squares + first, last[FR_SWEEP_SQUARES * FR_MOST_QUADS];
    s->sweep.z = (fr_quad *)s->job->z + first;
    s->sweep.means = (fr_quad *)s->job->coefficients + first;
    memset(s->solution, 0, (size_t)(e->unknowns * quads) * sizeof *s->solution);
    if (e->others) {
        const int64_t size = (FR_QUAD * quads + 1) * e->unknowns;
        FR_TRY(run_sweep(s, fr_sweeps()->right_side, NULL, size, s->right_sum));
        FR_TRY(solve(s));
    }
    FR_TRY(run_sweep(s, fr_sweeps()->residuals, s->solution, 0, last));
    for (int64_t j = 0; j < e->unknowns; j++) {
        for (int64_t q = 0; q < quads; q++)
            s->sweep.means[(e->groups + j) * stride + q] += s->solution[j * quads + q];
    }
    const fr_quad *before = e->others ? s->right_sum : last;
    for (int64_t q = 0; q < quads; q++) {
        squares[q] = before[FR_GIVEN_SQUARES * quads + q];
        squares[stride + q] = before[FR_FOUND_SQUARES * quads + q];
        squares[2 * stride + q] = last[FR_FOUND_SQUARES * quads + q];
    }
    if (!isfinite(fr_linalg()->sum((const double *)squares, FR_QUAD * quads)))
        s->run->status = FR_NOT_FINITE;
    return s->run->status;
}

static fr_status transform(solver *s) {
    const fr_effects *e = s->sweep.effects;
    fr_run *run = s->run;
    const int64_t stride = s->sweep.stride, rounds = fr_ceil_div(stride, FR_MOST_QUADS);
    const int64_t quads = fr_ceil_div(stride, rounds), length = e->unknowns * quads;
    const int64_t sum_size = FR_SWEEP_SQUARES * quads + length;
    FR_TRY(fr_weights_by_place(run, e, s->job->weights, &s->sweep.weights));
    s->right_sum = fr_alloc(run, sum_size + fr_ceil_div(e->unknowns, FR_QUAD), sizeof(fr_quad));
    s->product_sum = fr_alloc(run, sum_size, sizeof(fr_quad));
    s->solution = fr_alloc(run, 3 * length, sizeof(fr_quad));
    FR_TRY(run->status);
    s->direction = s->solution + length, s->preconditioned = s->direction + length;
    FR_TRY(build_preconditioner(s));
    for (int64_t first = 0; first < stride; first += quads)
        FR_TRY(transform_quads(s, first, fr_min(first + quads, stride)));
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

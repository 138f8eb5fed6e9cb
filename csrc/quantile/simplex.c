#include "quantile/simplex.h"
#include "quantile/edge.h"

#include <math.h>

enum {
    MOST_WIDTH = 16,          /* the interior-point method is as fast at about twice this */
    MOST_ROWS = 2000,         /* beyond which that method gains from threads */
    MOST_STEPS_PER_TERM = 16, /* 3 to 6 are usual */
    MOST_STALLS = 4,          /* steps of no length, which mean that rows are tied */
};
enum { NO_ROW = -1 };
/* A residual below this, times the size of b, is zero but for rounding. */
static const double ROUNDING = 2e-15;
/* A dual within this share of the summed weight from its bound may be on it, and then the optimum
 * need not be unique. */
static const double DUAL_MARGIN = 1e-10;
/* The dual constraints are met if what is left of each is below this share of the summed weight. */
static const double INFEASIBILITY = 1e-13;

typedef struct {
    const fr_quantile_program *program;
    fr_edge_rows rows;
    double *columns; /* width x rows.count: ones, and then the standardised X */
    double *y, *dual;
    /* Edge k is the change in b that raises the fitted value of row basis[k] by 1, and leaves the
     * rest of the basis on the plane. Until a row takes place k, it raises b[k] instead. */
    int64_t basis[MOST_WIDTH];
    double edges[MOST_WIDTH][MOST_WIDTH];
    double b[MOST_WIDTH];
    double gradient[MOST_WIDTH]; /* of the objective without the basis */
} solver;

static void visit_copy(void *context, fr_block *block, double *sum) {
    (void)sum;
    const solver *s = context;
    const int64_t width = s->program->width, ld = fr_padded(width), count = s->rows.count;
    double *y = block->arrays, *ones = y + block->ld, *rows = ones + block->ld;
    fr_quantile_targets(s->program, block, y);
    for (int64_t i = 0; i < block->ld; i++) ones[i] = block->weight[i] > 0;
    block->x->ops->rows(block, ones, rows, ld);
    fr_linalg()->transpose(rows, ld, s->columns + count + block->start, count, block->rows,
                           width - 1);
    fr_copy(ones, s->columns + block->start, block->rows);
    fr_copy(block->weight, s->rows.weight + block->start, block->rows);
    for (int64_t i = 0; i < block->rows; i++) s->y[block->start + i] = ones[i] ? y[i] : 0;
}

static fr_status copy_rows(fr_run *run, solver *s) {
    const fr_quantile_program *p = s->program;
    const int64_t count = s->rows.count = fr_padded(p->data->x->rows);
    double **arrays[] = {&s->rows.weight,     &s->rows.residual, &s->rows.change, &s->rows.side,
                         &s->rows.breakpoint, &s->rows.jump,     &s->y,           &s->dual};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++) *arrays[k] = fr_doubles(run, count);
    s->columns = fr_doubles(run, p->width * count);
    FR_TRY(run->status);
    const fr_pass pass = {.data = p->data,
                          .standardisation = p->standardisation,
                          .use = FR_USE_ROWS,
                          .outputs = 1,
                          .arrays = 2 + fr_padded(p->width),
                          .row_work = (double)p->width,
                          .context = s,
                          .visit = visit_copy};
    return fr_run_pass(run, &pass, NULL);
}

/* out += sign times the fitted values of b */
static void add_fitted(const solver *s, double sign, const double *b, double *out) {
    for (int64_t j = 0; j < s->program->width; j++)
        fr_axpy(sign * b[j], s->columns + j * s->rows.count, out, s->rows.count);
}

static void set_residuals(solver *s) {
    fr_copy(s->y, s->rows.residual, s->rows.count);
    add_fitted(s, -1, s->b, s->rows.residual);
}

static void set_gradient(solver *s) {
    const int64_t count = s->rows.count;
    for (int64_t j = 0; j < s->program->width; j++)
        s->gradient[j] = s->program->linear[j] - fr_dot(s->columns + j * count, s->dual, count);
}

/* For vectors of the length of b, which are too short for the kernel to pay. */
static double short_dot(const solver *s, const double *u, const double *v) {
    double sum = 0;
    for (int64_t j = 0; j < s->program->width; j++) sum += u[j] * v[j];
    return sum;
}

/* A way to leave the vertex: along `sign` times an edge, where the loss falls at the rate
 * `descent`. The `steepness` is that rate for a unit change in b. */
typedef struct {
    int64_t edge;
    double sign, descent, steepness;
} direction;

/* The steepest direction. Places of the basis that have no row yet come first. */
static direction steepest(const solver *s, bool filling) {
    const double quantile = s->program->quantile;
    direction best = {.edge = NO_ROW, .steepness = -INFINITY};
    for (int64_t k = 0; k < s->program->width; k++) {
        if (s->program->fixed[k] || (filling && s->basis[k] != NO_ROW)) continue;
        const double weight = filling ? 0 : s->rows.weight[s->basis[k]];
        const double derivative = short_dot(s, s->gradient, s->edges[k]);
        const double up = -derivative - weight * (1 - quantile);
        const double down = derivative - weight * quantile, descent = up > down ? up : down;
        const double steepness = descent / sqrt(short_dot(s, s->edges[k], s->edges[k]));
        if (steepness > best.steepness)
            best = (direction){k, up > down ? 1 : -1, descent, steepness};
    }
    return best;
}

/* Gives place k of the basis to a row, by a step of Gauss-Jordan elimination on the edges. */
static void exchange(solver *s, int64_t k, int64_t row) {
    const int64_t width = s->program->width;
    double a[MOST_WIDTH];
    for (int64_t j = 0; j < width; j++) a[j] = s->columns[j * s->rows.count + row];
    fr_scale(1 / short_dot(s, a, s->edges[k]), s->edges[k], s->edges[k], width);
    for (int64_t l = 0; l < width; l++) {
        if (l == k) continue;
        const double change = short_dot(s, a, s->edges[l]);
        for (int64_t j = 0; j < width; j++) s->edges[l][j] -= change * s->edges[k][j];
    }
    s->basis[k] = row, s->rows.side[row] = 0;
}

/* Steps until every edge leads uphill. Returns false if it finds no such vertex. */
static bool descend(solver *s, int64_t *steps) {
    const fr_quantile_program *p = s->program;
    const double margin = DUAL_MARGIN * p->weight;
    int64_t unknowns = 0, stalls = 0;
    for (int64_t j = 0; j < p->width; j++) unknowns += !p->fixed[j];
    for (*steps = 0; *steps < MOST_STEPS_PER_TERM * p->width; ++*steps) {
        fr_edge()->duals(&s->rows, p->quantile, s->dual);
        set_gradient(s);
        const bool filling = *steps < unknowns;
        const direction d = steepest(s, filling);
        if (d.edge == NO_ROW) return false;
        if (!filling && d.steepness <= margin) return d.steepness < -margin;

        fr_zero(s->rows.change, s->rows.count);
        add_fitted(s, d.sign, s->edges[d.edge], s->rows.change);
        double length;
        const int64_t row = fr_edge()->search(&s->rows, fmax(d.descent, margin), &length);
        if (row == NO_ROW) return false;
        if (!filling && length <= ROUNDING && ++stalls > MOST_STALLS) return false;
        fr_axpy(d.sign * length, s->edges[d.edge], s->b, p->width);
        if (!filling) s->rows.side[s->basis[d.edge]] = -d.sign;
        exchange(s, d.edge, row);
    }
    return false;
}

/* Takes the rounding of the steps out of b, and checks the conditions of optimality afresh: the
 * basis is on the plane, the other rows are on their sides, and the duals balance. */
static bool refine_and_check(solver *s) {
    const fr_quantile_program *p = s->program;
    set_residuals(s);
    for (int64_t k = 0; k < p->width; k++) {
        if (p->fixed[k]) continue;
        fr_axpy(s->rows.residual[s->basis[k]], s->edges[k], s->b, p->width);
        s->dual[s->basis[k]] = short_dot(s, s->gradient, s->edges[k]);
    }
    set_residuals(s);
    set_gradient(s);
    const double zero = ROUNDING * fr_quantile_magnitude(p, s->b);
    bool holds = isfinite(zero);
    for (int64_t k = 0; k < p->width; k++) {
        holds &= p->fixed[k] || (fabs(s->rows.residual[s->basis[k]]) <= zero &&
                                 fabs(s->gradient[k]) <= INFEASIBILITY * p->weight);
    }
    for (int64_t i = 0; i < s->rows.count; i++)
        holds &= s->rows.side[i] * s->rows.residual[i] >= -zero;
    return holds;
}

fr_status fr_simplex(fr_run *run, const fr_quantile_program *p, fr_quantile_solution *solution) {
    solution->optimal = false;
    if (p->width > MOST_WIDTH || p->data->x->rows > MOST_ROWS || p->ill_conditioned ||
        solution->dual || fr_linalg()->largest(p->penalty, p->width) > 0)
        return FR_OK;
    fr_allocation *mark = fr_mark(run);
    solver s = {.program = p};
    FR_TRY(copy_rows(run, &s));
    fr_copy(solution->b, s.b, p->width);
    for (int64_t k = 0; k < p->width; k++) s.basis[k] = NO_ROW, s.edges[k][k] = 1;
    set_residuals(&s);
    for (int64_t i = 0; i < s.rows.count; i++)
        s.rows.side[i] = copysign(s.rows.weight[i] > 0, s.rows.residual[i]);

    int64_t steps;
    const bool finite = isfinite(fr_linalg()->sum(s.rows.residual, s.rows.count));
    if (finite && descend(&s, &steps) && refine_and_check(&s)) {
        fr_copy(s.b, solution->b, p->width);
        solution->optimal = solution->unique = true;
        solution->iterations += steps;
    }
    fr_release(run, mark);
    return FR_OK;
}

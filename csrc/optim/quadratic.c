#include "optim/quadratic.h"
#include "runtime/parallel.h"

#include <string.h>

enum {
    TILE = 32,           /* rows that are mirrored together */
    STRIP = 256,         /* entries of a product that one task finds */
    APPENDED = FR_STRIP, /* columns that join the factor together */
    MOST_ROUNDS = 500,   /* of letting unknowns in; only cycling on rounding gets so far */
    FEW_ACTIVE = 32,     /* up to this many, a factor costs less than further sweeps */
};
static const double LEAST_CURVATURE = 1e-100; /* keeps a step finite */

fr_status fr_quadratic_init(fr_run *run, const fr_scaled_penalty *penalty, double *h, int64_t room,
                            fr_quadratic *q) {
    *q = (fr_quadratic){.run = run, .penalty = penalty, .h = h, .size = room};
    q->ld = q->factor.ld = fr_leading(room);
    q->factor.r = fr_alloc_unset(run, room, (size_t)q->ld * sizeof(double));
    q->active = fr_alloc(run, room, sizeof *q->active);
    q->is_active = fr_alloc(run, room, sizeof *q->is_active);
    q->columns = fr_alloc_unset(run, room, APPENDED * sizeof(double));
    q->right = fr_doubles(run, 9 * q->ld);
    FR_TRY(run->status);
    q->step = q->right + q->ld, q->before = q->step + q->ld, q->factor.unit = q->before + q->ld;
    q->undamped = q->factor.unit + q->ld, q->ridge = q->undamped + q->ld;
    q->forward = q->ridge + q->ld, q->low = q->forward + q->ld, q->high = q->low + q->ld;
    return FR_OK;
}

/* The damping makes a dependent column's pivot positive. The step along its null vector is then
 * long, and ends where one of the dependent unknowns reaches zero, as it should. */
static void raise_damping(fr_quadratic *q, double damping) {
    for (int64_t j = 0; j < q->size; j++)
        q->h[j * q->ld + j] += (damping - q->damping) * fabs(q->undamped[j]);
    q->damping = damping;
    q->factored = false;
}

/* Copies some rows of the upper triangle into the lower. */
static void mirror(void *context, int64_t task, int thread) {
    (void)thread;
    const fr_quadratic *q = context;
    const int64_t first = task * TILE, end = fr_min(first + TILE, q->size), ld = q->ld;
    for (int64_t i = first; i < end; i++) {
        for (int64_t j = first; j < i; j++) q->h[i * ld + j] = q->h[j * ld + i];
    }
    fr_linalg()->transpose(q->h + first * ld + end, ld, q->h + end * ld + first, ld, end - first,
                           q->size - end);
}

fr_status fr_quadratic_reset(fr_quadratic *q, double rounding) {
    FR_TRY(fr_parallel_for(q->run, fr_ceil_div(q->size, TILE), (double)q->size * (double)q->size,
                           mirror, q));
    for (int64_t j = 0; j < q->size; j++) q->undamped[j] = q->h[j * q->ld + j];
    q->damping = 0;
    raise_damping(q, rounding * (8 + 2 * sqrt((double)q->ld)));
    return FR_OK;
}

static double with_ridge(const fr_quadratic *q, int64_t j, double ridge) {
    double sum = q->h[j * q->ld + j] + ridge;
    return sum > LEAST_CURVATURE ? sum : LEAST_CURVATURE;
}

static double curvature(const fr_quadratic *q, int64_t j) {
    return with_ridge(q, j, fr_l2(q->penalty, j));
}

static bool in_use(const fr_quadratic *q, const double *x, int64_t j) {
    return !fr_on_kink(q->penalty, j, x[j]);
}

/* Minimises along each unknown in turn, or only along those on a kink. Returns how many reached a
 * kink, left one or crossed one. */
static int64_t sweep(const fr_quadratic *q, bool kinks_only, double *x, double *gradient) {
    const fr_scaled_penalty *p = q->penalty;
    int64_t changes = 0;
    for (int64_t j = 0; j < q->size; j++) {
        const double old = x[j];
        const bool on_kink = fr_on_kink(p, j, old);
        if (on_kink ? fr_subgradient(p, j, old, gradient[j]) == 0 : kinks_only) continue;
        const double c = curvature(q, j);
        x[j] = fr_soft_threshold(p, j, gradient[j] + (fr_l2(p, j) - c) * old, c);
        if (x[j] == old) continue;
        fr_axpy(x[j] - old, q->h + j * q->ld, gradient, q->size);
        changes += on_kink || fr_on_kink(p, j, x[j]) || (old > 0) != (x[j] > 0);
    }
    return changes;
}

/* How far the value is above the least. If `sure`, it is a bound from the ridge alone, infinite
 * for a lasso; otherwise it is a guess from the diagonal. */
static double gap(const fr_quadratic *q, bool sure, const double *x, const double *gradient) {
    const fr_scaled_penalty *p = q->penalty;
    double sum = 0;
    for (int64_t j = 0; j < q->size; j++) {
        double slope = fr_subgradient(p, j, x[j], gradient[j]);
        bool by_ridge = sure && !fr_is_unpenalised(p->terms[j]);
        if (slope != 0) sum += slope * slope / (by_ridge ? fr_l2(p, j) : curvature(q, j));
    }
    return sum / 2;
}

/* Sweeps for as long as that is likely to cost less than the factor's work that it saves. */
static fr_status descend(fr_quadratic *q, double goal, double *x, double *gradient, bool *done) {
    for (int64_t sweeps = 1;; sweeps++) {
        FR_TRY(fr_poll(q->run));
        int64_t changes = sweep(q, false, x, gradient), used = 0;
        for (int64_t j = 0; j < q->size; j++) used += in_use(q, x, j);
        double bound = gap(q, true, x, gradient);
        *done = used > FEW_ACTIVE && bound <= 1e-6 * goal;
        bool may_finish = isfinite(bound) && used > FEW_ACTIVE && sweeps < 4 + used / 32;
        if (*done || (!may_finish && (changes <= used / 64 || sweeps > 8 + used / 4))) return FR_OK;
    }
}

static fr_status refactor(fr_quadratic *q, const double *x) {
    fr_factor *f = &q->factor;
    f->size = 0;
    for (int64_t j = 0; j < q->size; j++) {
        q->ridge[j] = fr_l2(q->penalty, j);
        if (!(q->is_active[j] = in_use(q, x, j))) continue;
        q->active[f->size++] = j;
    }
    for (; q->damping < 1e30; raise_damping(q, 30 * q->damping)) {
        for (int64_t a = 0; a < f->size; a++) f->unit[a] = 1 / sqrt(curvature(q, q->active[a]));
        for (int64_t a = 0; a < f->size; a++) {
            const double *from = q->h + q->active[a] * q->ld;
            double *row = f->r + a * f->ld;
            fr_zero(row, fr_padded(f->size));
            row[a] = 1;
            for (int64_t b = a + 1; b < f->size; b++)
                row[b] = from[q->active[b]] * f->unit[a] * f->unit[b];
        }
        FR_TRY(fr_cholesky(q->run, f, fmin(q->damping / 4, 0.1)));
        if ((q->factored = f->rank == f->size)) return FR_OK;
    }
    return q->run->status = FR_NOT_FINITE;
}

/* Extends the factor by the `count` unknowns that follow the active set in its list. Together they
 * read the factor once. Returns false if one of them depends on the others. */
static bool append(fr_quadratic *q, int64_t count) {
    fr_factor *f = &q->factor;
    const int64_t old = f->size, *added = q->active + old;
    double *b = q->columns, *corner = b + old * APPENDED;
    for (int64_t c = 0; c < count; c++)
        f->unit[old + c] = 1 / sqrt(with_ridge(q, added[c], q->ridge[added[c]]));
    fr_zero(b, (old + count) * APPENDED);
    for (int64_t c = 0; c < count; c++) {
        const double *row = q->h + added[c] * q->ld, unit = f->unit[old + c];
        for (int64_t a = 0; a < old + c; a++)
            b[a * APPENDED + c] = row[q->active[a]] * f->unit[a] * unit;
        corner[c * APPENDED + c] = 1;
    }
    fr_solve_lower_strip(f, b, count);
    fr_multiply(-1, b, 1, APPENDED, b, APPENDED, corner, APPENDED, count, count, old);
    for (int64_t c = 0; c < count; c++) { /* Cholesky on what the old rows leave of the corner */
        double *row = corner + c * APPENDED;
        if (!(row[c] > q->damping / 4)) return false;
        fr_scale(1 / sqrt(row[c]), row + c, row + c, count - c);
        for (int64_t d = c + 1; d < count; d++)
            fr_axpy(-row[d], row + d, corner + d * APPENDED + d, count - d);
        q->is_active[added[c]] = true;
    }
    for (int64_t a = 0; a < old + count; a++)
        fr_copy(b + a * APPENDED, f->r + a * f->ld + old, count);
    f->size += count;
    return true;
}

/* Rotates two rows, and moves what is left of them one place to the left. The same goes for their
 * two entries of `side`. */
static void rotate(double *restrict upper, const double *restrict lower, double *restrict carry,
                   int64_t count, double *side) {
    const double length = sqrt(carry[0] * carry[0] + lower[0] * lower[0]);
    const double c = carry[0] / length, s = lower[0] / length, carried = side[0];
    for (int64_t i = 0; i < count; i++) {
        upper[i] = c * carry[i] + s * lower[i];
        carry[i] = c * lower[i] - s * carry[i];
    }
    side[0] = c * carried + s * side[1], side[1] = c * side[1] - s * carried;
}

/* Takes out active unknown k by Givens rotations, and keeps q->right and q->forward in step.
 * Overwrites q->step from k on. */
static void take_out(fr_quadratic *q, int64_t k) {
    fr_factor *f = &q->factor;
    const int64_t after = --f->size - k;
    const size_t bytes = (size_t)after * sizeof(double);
    q->is_active[q->active[k]] = false;
    memmove(q->active + k, q->active + k + 1, (size_t)after * sizeof *q->active);
    memmove(f->unit + k, f->unit + k + 1, bytes);
    memmove(q->right + k, q->right + k + 1, bytes);
    for (int64_t a = 0; a < k; a++) memmove(f->r + a * f->ld + k, f->r + a * f->ld + k + 1, bytes);
    fr_copy(f->r + k * f->ld + k + 1, q->step + k, after);
    for (int64_t a = k; a < f->size; a++)
        rotate(f->r + a * f->ld + a, f->r + (a + 1) * f->ld + a + 1, q->step + a, f->size - a,
               q->forward + a);
}

void fr_quadratic_replace(fr_quadratic *q, int64_t j) {
    for (int64_t a = 0; q->factored && q->is_active[j]; a++) {
        if (q->active[a] == j) take_out(q, a);
    }
    double *diagonal = q->h + j * q->ld + j;
    q->undamped[j] = *diagonal, *diagonal += q->damping * fabs(*diagonal);
    q->size = fr_max(q->size, j + 1);
}

/* Makes the active set those unknowns that are in use. */
static fr_status update_factor(fr_quadratic *q, const double *x) {
    int64_t changes = 0;
    for (int64_t j = 0; j < q->size; j++) changes += q->is_active[j] != in_use(q, x, j);
    if (!q->factored || changes > 8 + q->factor.size / 8) return refactor(q, x);
    for (int64_t a = q->factor.size - 1; a >= 0; a--) {
        if (!in_use(q, x, q->active[a])) take_out(q, a);
    }
    for (int64_t j = 0, count = 0; j < q->size; j++) {
        if (!q->is_active[j] && in_use(q, x, j)) q->active[q->factor.size + count++] = j;
        if (count < APPENDED && !(count && j == q->size - 1)) continue;
        if (!append(q, count)) return refactor(q, x);
        count = 0;
    }
    return FR_OK;
}

typedef struct {
    const fr_quadratic *q;
    const double *v;
    double *sum;
} product;

static void add_strip(void *context, int64_t task, int thread) {
    (void)thread;
    const product *p = context;
    const int64_t first = task * STRIP, count = fr_min(STRIP, p->q->size - first);
    fr_linalg()->add_rows(p->q->h + first, p->q->ld, p->v, p->q->size, p->sum + first, count);
}

fr_status fr_quadratic_add_product(const fr_quadratic *q, const double *v, double *sum) {
    const double work = (double)q->size * (double)q->factor.size;
    return fr_parallel_for(q->run, fr_ceil_div(q->size, STRIP), work, add_strip,
                           &(product){q, v, sum});
}

/* Brings the gradient from q->before to x. The active set's part follows from what is left of the
 * right side, so where it is most of the unknowns it is cheaper to go by the others. */
static fr_status follow(fr_quadratic *q, const double *x, double *gradient) {
    double *move = q->before;
    for (int64_t j = 0; j < q->size; j++) move[j] = x[j] - move[j];
    if (4 * q->factor.size < 3 * q->size) return fr_quadratic_add_product(q, move, gradient);
    for (int64_t j = 0; j < q->size; j++) {
        if (!q->is_active[j]) gradient[j] += fr_dot(q->h + j * q->ld, move, q->size);
    }
    for (int64_t a = 0; a < q->factor.size; a++) {
        int64_t j = q->active[a];
        gradient[j] = -q->right[a] - fr_subgradient(q->penalty, j, x[j], 0);
    }
    return FR_OK;
}

/* The share of q->step that can be taken, and which active unknown then reaches a kink, or -1. */
static double longest_step(const fr_quadratic *q, const double *x, int64_t *blocking) {
    double length = 1;
    *blocking = -1;
    for (int64_t a = 0; a < q->factor.size; a++) {
        const int64_t j = q->active[a];
        const double move = length * q->step[a], down = q->low[j] - x[j], up = q->high[j] - x[j];
        if (move < down || move > up) length = (move > up ? up : down) / q->step[a], *blocking = a;
    }
    return length;
}

/* Goes to the minimum over the active set; an unknown that reaches a kink on the way
 * stays there. Sets `gain` to the fall in value. An older ridge in the factor makes the steps
 * fall short; they are repeated down to `noise`, or the factor is given up. */
static fr_status solve_active(fr_quadratic *q, double noise, double *x, double *gradient,
                              double *gain) {
    const fr_factor *f = &q->factor;
    const fr_scaled_penalty *p = q->penalty;
    fr_copy(x, q->before, q->size);
    for (int64_t a = 0; a < f->size; a++) {
        const int64_t j = q->active[a];
        q->right[a] = -fr_subgradient(p, j, x[j], gradient[j]);
        q->low[j] = fr_next_kink(p, j, x[j], -1), q->high[j] = fr_next_kink(p, j, x[j], 1);
    }
    *gain = 0;
    int64_t repeats = 0, blocking;
    for (bool arrived = false, forward_holds = false; !arrived && q->factored;) {
        FR_TRY(fr_poll(q->run));
        if (!forward_holds) {
            for (int64_t a = 0; a < f->size; a++) q->forward[a] = q->right[a] * f->unit[a];
            fr_solve_lower(f, q->forward);
        }
        fr_copy(q->forward, q->step, f->size);
        fr_solve_upper(f, q->step);
        for (int64_t a = 0; a < f->size; a++) q->step[a] *= f->unit[a];
        const double length = longest_step(q, x, &blocking);
        *gain += length * (1 - length / 2) * fr_dot(q->right, q->step, f->size);
        fr_scale(1 - length, q->forward, q->forward, f->size), forward_holds = true;
        double left = 0;
        for (int64_t a = f->size - 1; a >= 0; a--) {
            const int64_t j = q->active[a];
            const double step = q->step[a], shortfall = (q->ridge[j] - fr_l2(p, j)) * step;
            x[j] = fr_within(a == blocking ? step * INFINITY : x[j] + length * step, q->low[j],
                             q->high[j]);
            q->right[a] = (1 - length) * q->right[a] + length * shortfall;
            left += pow(q->right[a] * f->unit[a], 2), forward_holds &= shortfall == 0;
            if (x[j] == q->low[j] || x[j] == q->high[j]) take_out(q, a);
        }
        arrived = blocking < 0 && (left == 0 || left <= noise * fr_quadratic_least_pivot(q));
        if (blocking < 0 && !arrived && ++repeats > 1 + f->size / 100) q->factored = false;
    }
    return follow(q, x, gradient);
}

fr_status fr_quadratic_solve(fr_quadratic *q, double goal, double *x, double *gradient,
                             bool *finished) {
    const double noise = fmax(1e-6 * goal, 1e-15 * gap(q, false, x, gradient));
    *finished = false;
    for (int64_t j = 0; j < q->size; j++) {
        if (!q->is_active[j]) q->ridge[j] = fr_l2(q->penalty, j);
        q->factored &= fr_l2(q->penalty, j) <= q->ridge[j];
    }
    if (!q->factored) FR_TRY(descend(q, goal, x, gradient, finished));
    for (int round = 0; !*finished && round < MOST_ROUNDS; round++) {
        double gain;
        FR_TRY(update_factor(q, x));
        FR_TRY(solve_active(q, noise, x, gradient, &gain));
        if (q->factored) *finished = (round > 2 && gain <= noise) || !sweep(q, true, x, gradient);
    }
    return FR_OK;
}

double fr_quadratic_least_pivot(const fr_quadratic *q) {
    return q->factored ? fr_least_kept_pivot(&q->factor) : 1;
}

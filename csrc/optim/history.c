#include "optim/history.h"
#include "runtime/parallel.h"

#include <math.h>

fr_status fr_history_init(fr_run *run, fr_history *h, int64_t size, int64_t pairs) {
    int64_t width = fr_padded(size);
    *h = (fr_history){.size = size, .room = pairs, .run = run};
    h->spare = fr_alloc_unset(run, (2 * pairs + 1) * width, sizeof(double));
    FR_TRY(run->status);
    for (int k = 0; k < pairs; k++) {
        h->s[k] = h->spare + (2 * k + 1) * width;
        h->y[k] = h->s[k] + width;
    }
    return FR_OK;
}

static int64_t slot(const fr_history *h, int64_t age) {
    return h->newest - age + (age > h->newest ? h->room : 0);
}

/* The two loops run on inner products alone. The long vectors are then read in three sweeps, a
 * cache-sized block at a time, where the textbook order would rewrite the step for each of them. */
enum { PAIRS = FR_HISTORY_PAIRS, BLOCK = 1024 };

typedef struct sweep sweep;
struct sweep {
    const fr_history *h;
    const double *gradient, *s, *y;
    double *step, amounts[PAIRS], scale; /* the amounts are by age */
    void (*visit)(const sweep *w, int64_t at, int64_t count, double *sum);
};

static void visit_block(void *context, int64_t block, double *sum, double *scratch) {
    (void)scratch;
    const sweep *w = context;
    w->visit(w, block * BLOCK, fr_min(BLOCK, w->h->size - block * BLOCK), sum);
}

static void run_sweep(sweep *w, void (*visit)(const sweep *, int64_t, int64_t, double *),
                      double *sum, int64_t size) {
    w->visit = visit;
    fr_zero(sum, size);
    fr_sum blocks = {.terms = fr_ceil_div(w->h->size, BLOCK),
                     .size = size,
                     .term_work = (double)(BLOCK * (w->h->count + 1)),
                     .context = w,
                     .add = visit_block};
    if (blocks.terms == 1)
        visit_block(w, 0, sum, NULL);
    else
        fr_parallel_sum(w->h->run, &blocks, sum);
}

/* Copies s and y to the slot after the newest. sum[0] = s'y. */
static void store_pair(const sweep *w, int64_t at, int64_t count, double *sum) {
    const int64_t next = (w->h->newest + 1) % w->h->room;
    *sum += fr_dot(w->s + at, w->y + at, count);
    fr_copy(w->s + at, w->h->s[next] + at, count);
    fr_copy(w->y + at, w->h->y[next] + at, count);
}

void fr_history_add(fr_history *h, const double *s, const double *y) {
    double sy;
    run_sweep(&(sweep){.h = h, .s = s, .y = y}, store_pair, &sy, 1);
    h->count = fr_min(h->count, h->room - 1);
    if (sy > 0 && isfinite(sy)) {
        h->newest = (h->newest + 1) % h->room;
        h->sy[h->newest] = sy;
        h->count++, h->fresh++;
    }
    h->fresh = fr_min(h->fresh, h->count);
}

/* sum[0][age] = s'gradient, and sum[1 + k][age] = s'y for the fresh y of age k. */
static void measure_s(const sweep *w, int64_t at, int64_t count, double *sum) {
    const fr_history *h = w->h;
    for (int64_t age = 0; age < h->count; age++) {
        const double *s = h->s[slot(h, age)] + at;
        sum[age] += fr_dot(s, w->gradient + at, count);
        for (int64_t k = 0; k < fr_min(h->fresh, age); k++)
            sum[(1 + k) * PAIRS + age] += fr_dot(s, h->y[slot(h, k)] + at, count);
    }
}

/* step += sign times the amounts of the `vectors`, which are the history's s or y. */
static void add_to_step(const sweep *w, double *const *vectors, double sign, int64_t at,
                        int64_t count) {
    double by_slot[PAIRS] = {0};
    for (int64_t age = 0; age < w->h->count; age++)
        by_slot[slot(w->h, age)] = sign * w->amounts[age];
    fr_linalg()->add_rows(vectors[0] + at, 2 * fr_padded(w->h->size), by_slot, w->h->room,
                          w->step + at, count);
}

static void subtract_y(const sweep *w, int64_t at, int64_t count, double *sum) {
    (void)sum;
    fr_scale(-1, w->gradient + at, w->step + at, count);
    add_to_step(w, w->h->y, -1, at, count);
}

static void measure_y(const sweep *w, int64_t at, int64_t count, double *sum) {
    for (int64_t age = 0; age < w->h->count; age++)
        sum[age] += fr_dot(w->h->y[slot(w->h, age)] + at, w->step + at, count);
}

static void subtract_and_measure_y(const sweep *w, int64_t at, int64_t count, double *sum) {
    subtract_y(w, at, count, sum);
    measure_y(w, at, count, sum);
}

static void add_s(const sweep *w, int64_t at, int64_t count, double *sum) {
    (void)sum;
    fr_scale(w->scale, w->step + at, w->step + at, count);
    add_to_step(w, w->h->s, 1, at, count);
}

void fr_history_step(fr_history *h, const double *gradient, fr_preconditioner *precondition,
                     void *context, double *step) {
    sweep w = {.h = h, .gradient = gradient, .step = step};
    double sum[(1 + PAIRS) * PAIRS];
    run_sweep(&w, measure_s, sum, (1 + h->fresh) * PAIRS);
    for (int64_t age = 0; age < h->count; age++) {
        const int64_t i = slot(h, age);
        double along = -sum[age];
        for (int64_t k = 0; k < age; k++) {
            if (k < h->fresh) h->crossed[i][slot(h, k)] = sum[(1 + k) * PAIRS + age];
            along -= w.amounts[k] * h->crossed[i][slot(h, k)];
        }
        w.amounts[age] = along / h->sy[i];
    }
    h->fresh = 0;

    run_sweep(&w, precondition ? subtract_y : subtract_and_measure_y, sum, PAIRS);
    if (precondition) precondition(context, step);
    if (!h->count) return;
    const double *y = h->y[h->newest], *scaled = y;
    if (precondition) {
        run_sweep(&w, measure_y, sum, PAIRS);
        fr_copy(y, h->spare, h->size);
        precondition(context, h->spare);
        scaled = h->spare;
    }
    w.scale = h->sy[h->newest] / fr_dot(y, scaled, h->size);

    for (int64_t age = h->count - 1; age >= 0; age--) {
        const int64_t k = slot(h, age);
        double along = w.scale * sum[age];
        for (int64_t i = age + 1; i < h->count; i++)
            along += w.amounts[i] * h->crossed[slot(h, i)][k];
        w.amounts[age] -= along / h->sy[k];
    }
    run_sweep(&w, add_s, sum, 0);
}

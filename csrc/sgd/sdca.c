/* The epochs of SDCA: moving the centre, setting the damping, and deciding when to stop. */
#include "sgd/sdca.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "runtime/random.h"
#include "sgd/feed.h"
#include "sgd/sdca_learner.h"

#include <math.h>

/* In epochs. A damped problem that is solved within QUICK was too easy, and the damping falls. If
 * it is not solved after PATIENCE, the centre moves anyway: later and later where that has not
 * helped. */
enum { QUICK = 2, PATIENCE = 3 };
/* In a long fit the duality gap lags far behind the true one, so after each RELAX_EPOCHS the
 * tolerance rises by its first value, up to MOST_RELAXED times that. */
enum { RELAX_EPOCHS = 128, MOST_RELAXED = 8 };
static const double LEAST_DAMPING = 1e-290; /* keeps its inverse finite */
static const double MOST_DAMPING = 1e5;     /* times the first */
static const double ROUNDING = 1e-13;       /* relative, of an objective */
/* Without a penalty to bound it, the optimum is taken to be within this many |w| of w. */
static const double TRUST_RADIUS = 3;

/* The fit of one output. */
typedef struct {
    fr_sdca_learner learner;
    double *best, least, best_size; /* the best w met, its objective, and |w|^2 */
    int64_t waited;                 /* epochs since the centre moved */
    int64_t streak;                 /* the centre's moves since one that turned back */
    double patience, least_before;  /* the latter is `least` when patience last ran out */
    bool done, converged;
} output_fit;

typedef struct {
    const fr_sgd_problem *problem;
    const fr_sdca_settings *settings;
    fr_feed feed;
    fr_row_set in_order, shuffled;
    output_fit *fits, *end;
    fr_sdca_visit *visit; /* what to do with the rows now being fed */
    double tolerance;
} ascent;

static fr_status start_output(ascent *a, int64_t output, const double *coef) {
    const fr_sgd_problem *p = a->problem;
    const int64_t width = fr_padded(p->data->x->columns), size = width + FR_PAD;
    fr_run *run = a->feed.run;
    output_fit *t = a->fits + output;
    fr_sdca_learner *l = &t->learner;
    *l = (fr_sdca_learner){.standardisation = &a->feed.standardisation,
                           .label = a->settings->first_class + output,
                           .share = 1 / (double)a->in_order.count,
                           .one = p->intercept * a->settings->one,
                           .width = width,
                           .size = size,
                           .thresholds = p->l1 > 0 ? fr_doubles(run, size) : NULL,
                           .rows = fr_alloc_unset(run, p->data->x->rows, sizeof *l->rows),
                           .outputs = fr_doubles(run, a->feed.batch_rows)};
    double **arrays[] = {&l->step_size, &l->unshrunk, &l->centre, &l->previous, &l->w, &t->best};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++) *arrays[k] = fr_doubles(run, size);
    FR_TRY(run->status);
    for (int64_t i = 0; i < p->data->x->rows; i++) l->rows[i] = (fr_row_dual){0, NAN};
    l->origin = fr_batches()->standardise(l->standardisation, coef, NULL, l->w, 1);

    fr_copy(l->w, l->previous, size), fr_copy(l->w, t->best, size);
    t->least = t->least_before = INFINITY;
    t->patience = PATIENCE;
    return FR_OK;
}

static void hand_to(void *context, int64_t output, const fr_sgd_batch *batch) {
    const ascent *a = context;
    if (!a->fits[output].done) a->visit(&a->fits[output].learner, batch);
}

static fr_status visit(ascent *a, const fr_row_set *rows, fr_sdca_visit *what) {
    a->visit = what;
    for (output_fit *t = a->fits; t < a->end; t++) t->learner.sums = (fr_sdca_sums){0, 0, 0};
    return fr_feed_rows(&a->feed, rows, NULL, hand_to, a);
}

/* The most that the undamped objective can fall within the trust radius: a trust-region problem.
 * Any Lagrange multiplier gives an upper bound, and the least bound comes from the one whose step
 * just reaches the radius. Above `needed` an estimate will do. */
static double left_to_gain(const ascent *a, const output_fit *t, fr_sdca_position at,
                           double needed) {
    const double radius =
        TRUST_RADIUS * hypot(sqrt(fmax(at.size_squared, t->best_size)), a->settings->unit);
    double multiplier = t->learner.damping * sqrt(at.distance_squared) / radius;
    if (!(multiplier > 0)) return 0;
    fr_sdca_trust_step s = fr_sdca_ops()->trust_step(&t->learner, multiplier);
    if (s.decrease > needed) return s.decrease;
    for (int k = 0; k < 4; k++) {
        multiplier = fmax(multiplier * sqrt(s.length_squared) / radius, 1e-305);
        s = fr_sdca_ops()->trust_step(&t->learner, multiplier);
    }
    return (s.decrease + multiplier * radius * radius) / 2;
}

/* Moves the centre if that is due, and with it changes the damping. */
static void steer(const ascent *a, output_fit *t, fr_sdca_position at, double gain) {
    fr_sdca_learner *l = &t->learner;
    double change = 1, momentum = 0;
    t->waited++;
    if (l->sums.gap <= l->damping * at.distance_squared / 2) { /* small beside the move */
        if (t->waited <= QUICK && l->damping > LEAST_DAMPING) change = 1.0 / 3;
        t->streak = at.turn < 0 ? 0 : t->streak + 1;
        momentum = change * (double)fr_max(t->streak - 1, 0) / (double)(t->streak + 2);
    } else if ((double)t->waited >= t->patience) {
        /* At a loss's corner the gap closes slowly, and that test may fail for a long time.
         * More damping helps the gap, and less helps the rest, so keep the two in balance. */
        if (l->sums.gap > gain && l->damping < MOST_DAMPING * a->settings->damping) change = 2;
        if (l->sums.gap < gain / 6 && l->damping > LEAST_DAMPING) change = 0.5;
        t->patience = t->least < t->least_before ? PATIENCE : 1.2 * t->patience;
        t->least_before = t->least;
    } else {
        return;
    }
    fr_sdca_ops()->recentre(l, change * l->damping, momentum);
    t->waited = 0;
}

/* After an epoch: keeps the best w, and stops the output or steers it. */
static void review(void *context, int64_t output, int thread) {
    (void)thread;
    const ascent *a = context;
    const fr_sdca_settings *s = a->settings;
    output_fit *t = a->fits + output;
    fr_sdca_learner *l = &t->learner;
    if (t->done) return;
    const fr_sdca_position at = fr_sdca_ops()->locate(l);
    const double objective = l->sums.loss + at.penalty;
    const double known = (1 + ROUNDING) * fmin(t->least, objective);
    const double allowed = a->tolerance * (fmin(known, s->ceiling) + s->floors[output]);
    const double above_bound = known - (l->sums.bound + at.penalty);
    const double gain = left_to_gain(a, t, at, allowed - fmin(l->sums.gap, above_bound));
    /* Outlying values of y can round away all differences between objectives, but not the gap. */
    const bool near = l->sums.gap + gain <= allowed && objective <= known + allowed;
    if (objective <= t->least * (1 + near * ROUNDING)) {
        t->least = objective, t->best_size = at.size_squared;
        fr_copy(l->w, t->best, l->size);
    }
    const bool lost = !isfinite(at.distance_squared);
    t->converged = near || above_bound + gain <= allowed;
    t->done = t->converged || lost;
    if (!t->done) steer(a, t, at, gain);
}

static fr_status start(ascent *a) {
    for (output_fit *t = a->fits; t < a->end; t++)
        fr_copy(t->learner.w, t->learner.unshrunk, t->learner.size);
    if (a->settings->warm) FR_TRY(visit(a, &a->in_order, fr_sdca_ops()->measure));
    for (output_fit *t = a->fits; t < a->end; t++) {
        fr_sdca_learner *l = &t->learner;
        if (a->settings->warm)
            t->least = fmin(l->sums.loss + fr_sdca_ops()->locate(l).penalty, INFINITY);
        fr_zero(l->unshrunk, l->size);
        fr_sdca_ops()->recentre(l, a->settings->damping, 0);
    }
    return FR_OK;
}

fr_status fr_sdca(fr_run *run, const fr_sgd_problem *p, const fr_sdca_settings *s, double *coef,
                  fr_sgd_report *report) {
    const fr_data *data = p->data;
    const int64_t row = 1 + data->x->columns;
    ascent a = {.problem = p,
                .settings = s,
                .in_order = fr_rows_with(run, data->x->rows, data->weights),
                .shuffled = fr_rows_with(run, data->x->rows, data->weights),
                .fits = fr_alloc(run, p->outputs, sizeof *a.fits)};
    FR_TRY(fr_open_feed(run, p, p->outputs, &a.feed));
    a.end = a.fits + p->outputs;
    for (int64_t k = 0; k < p->outputs; k++) FR_TRY(start_output(&a, k, coef + k * row));
    FR_TRY(start(&a));
    for (bool done = false; !done && report->epochs < s->epochs;) {
        uint64_t first = fr_hash(s->seed) + (uint64_t)(report->epochs * a.shuffled.count);
        if (s->shuffle) FR_TRY(fr_shuffle_rows(run, a.shuffled.rows, a.shuffled.count, first));
        FR_TRY(visit(&a, &a.shuffled, fr_sdca_ops()->step));
        FR_TRY(visit(&a, &a.in_order, fr_sdca_ops()->measure));
        a.tolerance =
            s->tolerance * (double)fr_min(MOST_RELAXED, 1 + report->epochs / RELAX_EPOCHS);
        FR_TRY(fr_parallel_for(run, p->outputs, 10 * (double)(p->outputs * row), review, &a));
        double total = 0;
        done = report->converged = true;
        for (const output_fit *t = a.fits; t < a.end; t++) {
            total += t->least, done &= t->done, report->converged &= t->converged;
        }
        FR_TRY(fr_report_epoch(run, report, total));
    }
    for (int64_t k = 0; k < p->outputs; k++) {
        const output_fit *t = a.fits + k;
        const double intercept = t->learner.origin + t->learner.one * t->best[t->learner.width];
        fr_batches()->unstandardise(&a.feed.standardisation, t->best, 1, intercept, NULL,
                                    coef + k * row);
    }
    return FR_OK;
}

/* The epochs of dual ascent: moving the centre, setting the damping, and deciding when to stop. */
#include "sgd/dual.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"
#include "runtime/random.h"
#include "sgd/dual_learner.h"
#include "sgd/feed.h"

#include <math.h>

/* In epochs. The centre's move is quick if it comes within QUICK. It moves unprompted after
 * PATIENCE, or later and later where that has not helped. */
enum { QUICK = 2, PATIENCE = 3, TRUST_AFTER = 300 };
static const double LEAST_DAMPING = 1e-290;
static const double ROUNDING = 1e-13; /* of an objective */

typedef struct {
    fr_dual_learner learner;
    double *best, least, best_size; /* the best w met, its objective, and |w|^2 */
    int64_t waited;                 /* epochs since the centre moved */
    int64_t streak;                 /* its moves since one that turned back */
    double patience, least_before;  /* the latter at its last unprompted move */
    int64_t behind;                 /* epochs spent above the objective known from elsewhere */
    double recounted;               /* the damping when `unshrunk` was last summed afresh */
    bool done, converged;
    fr_dual_visit *visit; /* what to do with the rows now being fed, if anything */
} track;

typedef struct {
    const fr_sgd_problem *problem;
    const fr_dual_settings *settings;
    fr_feed feed;
    fr_row_set in_order, shuffled;
    track *tracks, *end;
    const double *rivals; /* the objectives known from elsewhere */
    double tolerance;
} ascent;

static fr_status make_track(ascent *a, int64_t score, const double *coef) {
    const fr_sgd_problem *p = a->problem;
    const int64_t width = fr_padded(p->data->x->columns), size = width + FR_PAD;
    fr_run *run = a->feed.run;
    track *t = a->tracks + score;
    fr_dual_learner *l = &t->learner;
    *l = (fr_dual_learner){.standardisation = &a->feed.standardisation,
                           .label = a->settings->first_class + score,
                           .share = 1 / (double)a->in_order.count,
                           .one = p->intercept * a->settings->one,
                           .width = width,
                           .size = size,
                           .thresholds = p->l1 > 0 ? fr_doubles(run, size) : NULL,
                           .rows = fr_alloc_unset(run, p->data->x->rows, sizeof *l->rows),
                           .outputs = fr_doubles(run, a->feed.batch_rows)};
    double **arrays[] = {&l->reach, &l->unshrunk, &l->centre, &l->previous, &l->w, &t->best};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; k++) *arrays[k] = fr_doubles(run, size);
    FR_TRY(run->status);
    for (int64_t i = 0; i < p->data->x->rows; i++) l->rows[i] = (fr_row_memory){0, NAN};
    l->origin = fr_standardise(l->standardisation, coef, NULL, l->w, 1);

    fr_copy(l->w, l->previous, size), fr_copy(l->w, t->best, size);
    t->least = t->least_before = INFINITY;
    t->recounted = a->settings->damping, t->patience = PATIENCE;
    return FR_OK;
}

static void hand_to(void *context, int64_t score, const fr_sgd_batch *batch) {
    track *t = ((ascent *)context)->tracks + score;
    if (t->visit) t->visit(&t->learner, batch);
}

static fr_status visit(ascent *a, const fr_row_set *rows, fr_dual_visit *what) {
    for (track *t = a->tracks; t < a->end; t++)
        t->visit = t->done ? NULL : what, t->learner.sums = (fr_dual_sums){0, 0, 0};
    return fr_feed_rows(&a->feed, rows, NULL, hand_to, a);
}

/* The rounding of the early, large slopes stays in `unshrunk`, and grows as the damping falls. */
static fr_status recount_if_due(ascent *a) {
    bool any = false;
    for (track *t = a->tracks; t < a->end; t++) {
        fr_dual_learner *l = &t->learner;
        t->visit = NULL;
        if (t->done || l->damping > 1e-9 * t->recounted) continue;
        for (int64_t j = 0; j < l->size; j++)
            l->unshrunk[j] = l->reach[j] * l->damping * l->centre[j];
        t->recounted = l->damping, t->visit = fr_duals()->recount, any = true;
    }
    return any ? fr_feed_rows(&a->feed, &a->in_order, NULL, hand_to, a) : FR_OK;
}

/* The most that the objective can fall by leaving the centre behind. Where the L2 penalty is too
 * weak to bound that, the optimum is taken to be within three times |w| of w. Any stiffness gives
 * a bound, and the least has a move of just that length. Above `needed` an estimate will do. */
static double left_to_gain(const ascent *a, const track *t, fr_dual_position at, double needed) {
    const double radius = 3 * hypot(sqrt(fmax(at.size_squared, t->best_size)), a->settings->unit);
    double stiffness = t->learner.damping * sqrt(at.distance_squared) / radius;
    if (!(stiffness > 0)) return 0;
    fr_dual_strain s = fr_duals()->strain(&t->learner, stiffness);
    if (s.work > needed) return s.work;
    for (int k = 0; k < 4; k++) {
        stiffness = fmax(stiffness * sqrt(s.length_squared) / radius, 1e-305);
        s = fr_duals()->strain(&t->learner, stiffness);
    }
    return (s.work + stiffness * radius * radius) / 2;
}

static void steer(const ascent *a, track *t, fr_dual_position at, double gain) {
    fr_dual_learner *l = &t->learner;
    double change = 1, momentum = 0;
    t->waited++;
    if (l->sums.gap <= l->damping * at.distance_squared / 2) { /* solved, beside the move */
        if (t->waited <= QUICK && l->damping > LEAST_DAMPING) change = 1.0 / 3;
        t->streak = at.turn < 0 ? 0 : t->streak + 1;
        momentum = change * (double)fr_max(t->streak - 1, 0) / (double)(t->streak + 2);
    } else if ((double)t->waited >= t->patience) {
        /* At a loss's corner the gap closes slowly, and that test may long be out of reach. More
         * damping helps the gap, and less helps the rest, so keep the two in balance. */
        if (l->sums.gap > gain && l->damping < 1e5 * a->settings->damping) change = 2;
        if (l->sums.gap < gain / 6 && l->damping > LEAST_DAMPING) change = 0.5;
        t->patience = t->least < t->least_before ? PATIENCE : 1.2 * t->patience;
        t->least_before = t->least;
    } else {
        return;
    }
    fr_duals()->recentre(l, change * l->damping, momentum);
    t->waited = 0;
}

static void review(void *context, int64_t score, int thread) {
    (void)thread;
    const ascent *a = context;
    const fr_dual_settings *s = a->settings;
    track *t = a->tracks + score;
    fr_dual_learner *l = &t->learner;
    if (t->done) return;
    const double rival = a->rivals[score];
    const fr_dual_position at = fr_duals()->locate(l);
    const double objective = l->sums.loss + at.penalty;
    const double known = (1 + ROUNDING) * fmin(fmin(t->least, objective), rival);
    const double allowed = a->tolerance * (fmin(known, s->ceiling) + s->floors[score]);
    const double above_bound = known - (l->sums.bound + at.penalty);
    const double gain = left_to_gain(a, t, at, allowed - fmin(l->sums.gap, above_bound));
    /* Outlying values of y can round away all differences between objectives, but not the gap. */
    const bool near = l->sums.gap + gain <= allowed && objective <= known + allowed;
    if (objective <= t->least * (1 + near * ROUNDING)) {
        t->least = objective, t->best_size = at.size_squared;
        fr_copy(l->w, t->best, l->size);
    }
    const bool lost = !isfinite(at.distance_squared);
    const bool beaten = s->trusting && rival < t->least && (lost || ++t->behind >= TRUST_AFTER);
    t->converged = near || beaten || above_bound + gain <= allowed;
    t->done = t->converged || lost;
    if (!t->done) steer(a, t, at, gain);
}

static fr_status start(ascent *a) {
    for (track *t = a->tracks; t < a->end; t++)
        fr_copy(t->learner.w, t->learner.unshrunk, t->learner.size);
    if (a->settings->warm) FR_TRY(visit(a, &a->in_order, fr_duals()->measure));
    for (track *t = a->tracks; t < a->end; t++) {
        fr_dual_learner *l = &t->learner;
        if (a->settings->warm)
            t->least = fmin(l->sums.loss + fr_duals()->locate(l).penalty, INFINITY);
        fr_zero(l->unshrunk, l->size);
        fr_duals()->recentre(l, a->settings->damping, 0);
    }
    return FR_OK;
}

fr_status fr_dual_ascent(fr_run *run, const fr_sgd_problem *p, const fr_dual_settings *s,
                         double *coef, double *objectives, fr_sgd_report *report) {
    const fr_data *data = p->data;
    const int64_t listed = s->visits ? s->visit_count : data->x->rows, row = 1 + data->x->columns;
    ascent a = {.problem = p,
                .settings = s,
                .rivals = objectives,
                .in_order = fr_rows_with(run, listed, s->visits, data->weights),
                .shuffled = fr_rows_with(run, listed, s->visits, data->weights),
                .tracks = fr_alloc(run, p->outputs, sizeof *a.tracks)};
    FR_TRY(fr_open_feed(run, p, p->outputs, &a.feed));
    a.end = a.tracks + p->outputs;
    for (int64_t k = 0; k < p->outputs; k++) FR_TRY(make_track(&a, k, coef + k * row));
    FR_TRY(start(&a));
    for (bool done = false; !done && report->epochs < s->epochs;) {
        uint64_t first = fr_hash(s->seed) + (uint64_t)(report->epochs * a.shuffled.count);
        if (s->shuffle)
            FR_TRY(fr_shuffle_rows(run, a.shuffled.rows, a.shuffled.count - s->last, first));
        FR_TRY(recount_if_due(&a));
        FR_TRY(visit(&a, &a.shuffled, fr_duals()->step));
        FR_TRY(visit(&a, &a.in_order, fr_duals()->measure));
        /* In a fit that takes so long, the bound lags far behind the true gap. */
        a.tolerance = s->tolerance * fmin(8, 1 + (double)(report->epochs / 128));
        FR_TRY(fr_parallel_for(run, p->outputs, 10 * (double)(p->outputs * row), review, &a));
        double total = 0;
        done = report->converged = true;
        for (const track *t = a.tracks; t < a.end; t++) {
            total += t->least, done &= t->done, report->converged &= t->converged;
        }
        FR_TRY(fr_report_epoch(run, report, total));
    }
    for (int64_t k = 0; k < p->outputs; k++) {
        const track *t = a.tracks + k;
        const double intercept = t->learner.origin + t->learner.one * t->best[t->learner.width];
        fr_unstandardise(&a.feed.standardisation, t->best, 1, intercept, NULL, coef + k * row);
        objectives[k] = t->least;
    }
    return FR_OK;
}

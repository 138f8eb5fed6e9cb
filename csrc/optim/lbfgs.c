/* Limited-memory BFGS. */
#include "optim/direction.h"
#include "optim/history.h"

#include <math.h>

enum {
    FEWEST_PAIRS = 5,         /* with fewer, the steps multiply */
    CACHED_DOUBLES = 1 << 18, /* about what a core's own cache holds */
};

typedef struct {
    fr_direction base;
    fr_history history;
    fr_preconditioner *precondition;
    void *context;
} lbfgs;

static fr_status propose(fr_direction *self, const fr_point *at, double goal, double *step) {
    (void)goal;
    lbfgs *l = (lbfgs *)self;
    if (l->history.count || l->precondition)
        fr_history_step(&l->history, at->gradient, l->precondition, l->context, step);
    else
        fr_scale(-fr_first_rate(self->objective, at->gradient), at->gradient, step,
                 l->history.size);
    return self->objective->run->status;
}

static void learn(fr_direction *self, const double *s, const double *y, double length) {
    (void)length;
    fr_history_add(&((lbfgs *)self)->history, s, y);
}

static bool restart(fr_direction *self) {
    fr_history *history = &((lbfgs *)self)->history;
    bool had_pairs = history->count > 0;
    history->count = 0;
    return had_pairs;
}

fr_direction *fr_lbfgs(fr_objective *objective, fr_preconditioner *precondition, void *context) {
    lbfgs *self = fr_alloc(objective->run, 1, sizeof *self);
    /* Past the cache, reading a long history can take longer than the evaluations that it saves. */
    double affordable =
        fmax(CACHED_DOUBLES, objective->evaluate_work / 8) / (2 * (double)objective->size);
    int64_t pairs = (int64_t)fmin(fmax(affordable, FEWEST_PAIRS), FR_HISTORY_PAIRS);
    if (!self || fr_history_init(objective->run, &self->history, objective->size, pairs))
        return NULL;
    self->base = (fr_direction){objective, propose, learn, restart, .reliable = false};
    self->precondition = precondition, self->context = context;
    return &self->base;
}

/* Limited-memory BFGS. */
#include "optim/direction.h"
#include "optim/history.h"

typedef struct {
    fr_direction base;
    fr_history history;
} lbfgs;

static fr_status propose(fr_direction *self, const fr_point *at, double goal, double *step) {
    (void)goal;
    fr_history_step(&((lbfgs *)self)->history, at->gradient, NULL, NULL, step);
    return FR_OK;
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

fr_direction *fr_lbfgs(fr_objective *objective) {
    lbfgs *self = fr_alloc(objective->run, 1, sizeof *self);
    if (!self || fr_history_init(objective->run, &self->history, objective->size)) return NULL;
    self->base = (fr_direction){objective, propose, learn, restart, false, NULL};
    return &self->base;
}

#include "optim/newton_cg.h"
#include "optim/newton.h"
#include "runtime/random.h"

#include <math.h>

/* Where nothing bounds the curvature, it is taken to be at least this share of the diagonal. */
static const double LEAST_SHARE = 1e-11;
/* Shares of the first squared residual: where rounding ends a solve, the most that one may leave,
 * and what makes a true Newton step. */
static const double ROUNDED_RESIDUAL = 1e-26, MOST_FORCING = 0.1, FINE_FORCING = 1e-8;
static const double QUADRATIC_FORCING = 1e-12; /* a restart then renews the residual */
static const double CHEAP_PRODUCT = 1e5;       /* cycles, at which a few more go unnoticed */

/* A black box's products cost the caller an evaluation each, and may be good to only half
 * the digits. Its residual is squared below BLACK_BOX_FORCING, and to end a search below
 * BLACK_BOX_FLOOR, if that takes few products. */
static const double BLACK_BOX_FORCING = 1e-4, BLACK_BOX_FLOOR = 1e-16;
enum {
    FEW_PRODUCTS = 20,
    SEEKING_PRODUCTS = 10, /* enough to find a clearly negative curvature; see seek_concavity */
    DIAGONAL_AGE = 4,      /* steps that one diagonal preconditioner serves for */
};

/* The most that the part of the step not yet found can lower the value. */
static double hidden_gap(const fr_cg *cg) {
    const double *least = cg->objective->least_curvature;
    double sum = 0;
    for (int64_t j = 0; j < cg->objective->size; j++) {
        double curvature = LEAST_SHARE / cg->inverse[j];
        if (least && least[j] > curvature) curvature = least[j];
        sum += cg->residual[j] * cg->residual[j] / curvature;
    }
    return sum / 2;
}

/* The diagonal costs more than two products, and one that is a few steps old steers as well. */
static fr_status linearise(fr_cg *cg, const double *x) {
    fr_objective *o = cg->objective;
    const int64_t solves = cg->solves++;
    if (o->black_box || !solves) return fr_cg_linearise(cg, x);
    if (!o->sensitivity) return FR_OK; /* the curvature is the same everywhere */
    return o->offers_float32 && solves % DIAGONAL_AGE ? o->linearise(o, x, NULL)
                                                      : fr_cg_linearise(cg, x);
}

fr_status fr_newton_cg_step(fr_cg *cg, const fr_point *at, double goal, int64_t budget,
                            double *step, bool *finished) {
    fr_objective *objective = cg->objective;
    const int64_t size = objective->size;
    FR_TRY(linearise(cg, at->x));
    fr_scale(-1, at->gradient, cg->residual, size);
    fr_cg_start(cg, step);

    const double first = cg->squares;
    const int64_t begun = cg->products;
    const double coarsest = objective->resolution ? fr_coarsest(objective) : 1;
    const double flattest = fmax(FR_FLATTEST, 4 * coarsest * coarsest);
    cg->flat = FR_FLAT;
    *finished = true;
    for (bool moved = true; cg->squares > ROUNDED_RESIDUAL * first;) {
        if (cg->products >= budget) {
            *finished = false;
            break;
        }
        FR_TRY(fr_cg_step(cg, step, &moved));
        /* A direction that seems flat, but has a slope far above rounding, is only nearly so. */
        if (!moved && cg->flat > flattest && hidden_gap(cg) > 4 * goal + 1e-10 * fabs(at->value)) {
            cg->flat = flattest;
            continue;
        }
        if (!moved) {
            double curvature = objective->black_box ? fr_dot(cg->direction, cg->product, size) : 0;
            if (curvature < 0)
                fr_axpy(cg->squares / -curvature, cg->direction, step, size);
            else if (cg->gap == 0)
                fr_scale(fr_first_rate(objective, cg->direction), cg->direction, step, size);
            break;
        }
        if (objective->black_box) {
            bool thorough = cg->gap <= goal && cg->products - begun < FEW_PRODUCTS;
            if (cg->squares <= (thorough ? BLACK_BOX_FLOOR : BLACK_BOX_FORCING) * first) break;
            continue;
        }
        if (cg->gap <= goal) {
            /* Where products cost next to nothing, the last step is a true Newton step. */
            bool fine = objective->evaluate_work > CHEAP_PRODUCT ||
                        cg->squares <= FINE_FORCING * first + 1e-18 * goal;
            if (fine && hidden_gap(cg) <= 4 * goal) break;
            continue;
        }
        /* Newton's own error is about the square of the relative gap; solving finer is wasted. */
        double gap = cg->gap / (fabs(at->value) + cg->gap);
        double own_error = objective->sensitivity ? sqrt(gap) : QUADRATIC_FORCING;
        double forcing = fmin(MOST_FORCING, fmax(own_error, 0.1 * goal / cg->gap));
        if (cg->squares <= forcing * first) break;
    }
    return FR_OK;
}

typedef struct {
    fr_direction base;
    fr_cg cg;
    double *spare;
} newton_cg;

/* The gradient may have no part along a direction of negative curvature, as on the way into a
 * saddle. A random right side has. */
static fr_status seek_concavity(newton_cg *self) {
    fr_cg *cg = &self->cg;
    for (int64_t j = 0; j < cg->objective->size; j++)
        cg->residual[j] = fr_uniform((uint64_t)j) - 0.5;
    fr_cg_start(cg, self->spare);
    const double first = cg->squares;
    for (int k = 0; k < SEEKING_PRODUCTS && cg->curved && cg->squares > BLACK_BOX_FLOOR * first;
         k++) {
        bool moved;
        FR_TRY(fr_cg_step(cg, self->spare, &moved));
    }
    return FR_OK;
}

static fr_status propose(fr_direction *self, const fr_point *at, double goal, double *step) {
    fr_cg *cg = &((newton_cg *)self)->cg;
    bool finished;
    int64_t budget = cg->products + fr_min(20 * self->objective->size, FR_MOST_PRODUCTS);
    FR_TRY(fr_newton_cg_step(cg, at, goal, budget, step, &finished));
    self->unsure = !finished;
    if (!self->objective->black_box) {
        self->unsure |= !self->reliable && !cg->curved;
        return FR_OK;
    }
    if (cg->curved && fr_gap(at, step, self->objective->size) <= goal)
        FR_TRY(seek_concavity((newton_cg *)self));
    self->concave = cg->curved ? NULL : cg->direction;
    return FR_OK;
}

fr_direction *fr_newton_cg(fr_objective *objective) {
    newton_cg *self = fr_alloc(objective->run, 1, sizeof *self);
    if (!self || fr_cg_init(&self->cg, objective)) return NULL;
    if (objective->black_box && !(self->spare = fr_doubles(objective->run, objective->size)))
        return NULL;
    self->base = (fr_direction){objective, propose, .reliable = true};
    return &self->base;
}

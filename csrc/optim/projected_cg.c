#include "optim/projected_cg.h"
#include "optim/line_search.h"

/* The search ends on the last solve's gain, so that one leaves only this share of the goal. */
static const double FINAL_FORCING = 1e-4;

struct fr_free_unknown {
    int64_t at;
    double low, high; /* the ends of its piece */
    double slope;     /* at the start */
    double start, move, residual, direction, product, curvature;
};

fr_status fr_projected_cg_init(fr_objective *objective, const fr_scaled_penalty *penalty,
                               fr_projected_cg *cg) {
    const int64_t width = fr_padded(objective->size);
    *cg = (fr_projected_cg){.objective = objective, .penalty = penalty};
    cg->free = fr_alloc_unset(objective->run, width, sizeof *cg->free);
    cg->diagonal = fr_doubles(objective->run, 4 * width);
    FR_TRY(objective->run->status);
    cg->direction = cg->diagonal + width;
    cg->product = cg->direction + width, cg->moved_gradient = cg->product + width;
    return FR_OK;
}

/* If all the unknowns of a set that may shift together were free, the matrix would be singular.
 * One that is at zero is therefore kept there. */
static void pin_shifts(const fr_scaled_penalty *p, const double *x, double *slopes) {
    for (int64_t j = 0; j < p->period; j++) {
        if (!fr_decides_shift(p, j) || fr_l2(p, j) > 0) continue;
        int64_t weakest = -1;
        for (int64_t at = j; at < p->size; at += p->period) {
            if (x[at] == 0 && (weakest < 0 || fabs(slopes[at]) < fabs(slopes[weakest])))
                weakest = at;
        }
        if (weakest >= 0) slopes[weakest] = 0;
    }
}

/* Lists the free unknowns, and returns the squared subgradient in the diagonal's norm. */
static double choose_free(fr_projected_cg *cg, const double *x, const double *gradient) {
    const fr_scaled_penalty *p = cg->penalty;
    double *slopes = cg->product, squares = 0;
    for (int64_t j = 0; j < p->size; j++) slopes[j] = fr_subgradient(p, j, x[j], gradient[j]);
    pin_shifts(p, x, slopes);
    cg->count = 0, cg->bound = 0;
    for (int64_t j = 0; j < p->size; j++) {
        const bool on_kink = fr_on_kink(p, j, x[j]);
        if (on_kink && slopes[j] == 0) continue;
        double low = on_kink && slopes[j] < 0 ? x[j] : fr_next_kink(p, j, x[j], -1);
        double high = on_kink && slopes[j] > 0 ? x[j] : fr_next_kink(p, j, x[j], 1);
        double curvature = cg->diagonal[j] + fr_l2(p, j) + 1e-100;
        cg->free[cg->count++] = (fr_free_unknown){.at = j,
                                                  .low = low,
                                                  .high = high,
                                                  .slope = slopes[j],
                                                  .start = x[j],
                                                  .residual = -slopes[j],
                                                  .curvature = curvature};
        squares += slopes[j] * slopes[j] / curvature;
        if (slopes[j] != 0)
            cg->bound += slopes[j] * slopes[j] / 2 /
                         (fr_is_unpenalised(p->terms[j]) ? curvature : fr_l2(p, j));
    }
    fr_zero(cg->direction, p->size);
    fr_copy(gradient, cg->moved_gradient, p->size);
    return squares;
}

static fr_status multiply(fr_projected_cg *cg) {
    cg->products++;
    FR_TRY(fr_poll(cg->objective->run));
    return cg->objective->hessian_product(cg->objective, cg->direction, cg->product);
}

/* What it would cost, judged by the diagonal, to put back all that have left their pieces after
 * a step of `length`. */
static double projection_cost(const fr_projected_cg *cg, double length) {
    double cost = 0;
    for (const fr_free_unknown *u = cg->free; u < cg->free + cg->count; u++) {
        double end = u->start + u->move + length * u->direction;
        double beyond = end - fr_within(end, u->low, u->high);
        cost += beyond * (u->residual - length * u->product + u->curvature * beyond / 2);
    }
    return cost;
}

/* Conjugate gradients, until the squared residual is `enough` or crossings spoil the gain. */
static fr_status run_on_face(fr_projected_cg *cg, double squares, double enough, int64_t budget) {
    fr_free_unknown *const end = cg->free + cg->count;
    double momentum = 0, cost = 0, gained = 0;
    for (bool whole = true; whole && squares > enough && cg->products < budget;) {
        for (fr_free_unknown *u = cg->free; u < end; u++) {
            u->direction = u->residual / u->curvature + momentum * u->direction;
            cg->direction[u->at] = u->direction;
        }
        FR_TRY(multiply(cg));
        double bend = 0, flat = 0;
        for (fr_free_unknown *u = cg->free; u < end; u++) {
            u->product = cg->product[u->at] + fr_l2(cg->penalty, u->at) * u->direction;
            bend += u->product * u->direction;
            flat += 1e-14 * u->curvature * u->direction * u->direction;
        }
        bend = fmax(bend, flat);
        double length = squares / bend, gain = 0, next_cost = cost;
        for (int halvings = 0; halvings < FR_MOST_TRIALS; halvings++, length /= 2, whole = false) {
            gain = length * (squares - length * bend / 2);
            next_cost = projection_cost(cg, length);
            if (next_cost - cost <= gain) break;
            if (gain < 0.01 * gained) return FR_OK;
        }
        double next_squares = 0;
        for (fr_free_unknown *u = cg->free; u < end; u++) {
            u->move += length * u->direction;
            u->residual -= length * u->product;
            next_squares += u->residual * u->residual / u->curvature;
        }
        fr_axpy(length, cg->product, cg->moved_gradient, cg->penalty->size);
        /* The wrong face is not worth solving on once its own error is the smaller one. */
        whole &= next_squares > 0.2 * fabs(next_cost);
        momentum = next_squares / squares, squares = next_squares;
        cost = next_cost, gained += gain;
    }
    return FR_OK;
}

/* Takes the move, or as much of it as lowers the value once it is projected. */
static fr_status project(fr_projected_cg *cg, double *x, double *gradient, double *gain) {
    const fr_scaled_penalty *p = cg->penalty;
    const fr_free_unknown *const end = cg->free + cg->count;
    for (double length = 1; length > 1e-12; length /= 4) {
        bool straight = length == 1;
        for (const fr_free_unknown *u = cg->free; u < end; u++) {
            double to = u->start + length * u->move, inside = fr_within(to, u->low, u->high);
            cg->direction[u->at] = inside == to ? length * u->move : inside - u->start;
            straight &= inside == to;
        }
        if (straight)
            for (int64_t j = 0; j < p->size; j++)
                cg->product[j] = cg->moved_gradient[j] - gradient[j];
        else
            FR_TRY(multiply(cg));
        *gain = 0;
        for (const fr_free_unknown *u = cg->free; u < end; u++) {
            double d = cg->direction[u->at], bend = cg->product[u->at] + fr_l2(p, u->at) * d;
            *gain -= d * (u->slope + bend / 2);
        }
        if (!(*gain > 0)) continue;
        for (const fr_free_unknown *u = cg->free; u < end; u++)
            x[u->at] = fr_within(u->start + length * u->move, u->low, u->high);
        fr_axpy(1, cg->product, gradient, p->size);
        return FR_OK;
    }
    *gain = 0;
    return FR_OK;
}

fr_status fr_projected_cg_solve(fr_projected_cg *cg, double forcing, double goal, int64_t budget,
                                double *x, double *gradient, bool *finished) {
    double first = -1, gained = 0, gain = 1;
    for (cg->products = 0;; gained += gain) {
        fr_shift_to_least(cg->penalty, x);
        double squares = choose_free(cg, x, gradient);
        if (first < 0) first = squares;
        bool last = gained + squares <= goal;
        double enough = fmax(fmin(first * forcing, last ? FINAL_FORCING * goal : INFINITY),
                             cg->enough_share * goal);
        cg->shrinkage = first > 0 ? squares / first : 0;
        *finished = squares <= enough || gain == 0;
        if (*finished || cg->products >= budget) return FR_OK;
        FR_TRY(run_on_face(cg, squares, enough, budget));
        FR_TRY(project(cg, x, gradient, &gain));
    }
}

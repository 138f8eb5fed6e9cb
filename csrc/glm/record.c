#include "glm/record.h"
#include "design/select.h"
#include "glm/cost.h"
#include "glm/fit.h"

/* Solutions are scored together, as many as fit 4 MB; more than 32 are no faster each. */
enum { WAITING_DOUBLES = 1 << 19, MOST_WAITING = 32 };

fr_status fr_recorder_init(fr_run *run, const fr_problem *problem, fr_path *path, fr_recorder *r) {
    const int64_t size = fr_parameters(problem);
    *r = (fr_recorder){run, problem, path, .room = 1};
    /* Solutions that are scored together must have the same loss. */
    if (path->held_out && !fr_has_pilot(problem))
        r->room = fr_clamp(WAITING_DOUBLES / size, 1, MOST_WAITING);
    r->waiting = fr_doubles(run, r->room * size), r->separation = fr_doubles(run, size);
    return run->status;
}

/* Scores the waiting solutions on the held-out rows, through the columns that any of them uses. */
static fr_status score_waiting(fr_recorder *r) {
    const int64_t size = fr_parameters(r->problem), count = r->done - r->scored;
    const int64_t outputs = r->problem->family.outputs, extras = r->problem->family.extras;
    fr_data data = *r->path->held_out;
    const int64_t width = 1 + data.x->columns;
    fr_allocation *mark = fr_mark(r->run);
    int64_t *columns = fr_alloc(r->run, width, sizeof *columns), used = 0;
    FR_TRY(r->run->status);
    for (int64_t row = 0; row < count * outputs; row++) {
        const double *slopes = r->waiting + row / outputs * size + row % outputs * width + 1;
        for (int64_t j = 0; j < width - 1; j++) columns[j] |= slopes[j] != 0;
    }
    for (int64_t j = 0; j < width - 1; j++) {
        if (columns[j] || j == 0) columns[used++] = j;
    }
    fr_design design;
    fr_problem problem = fr_problem_at(r->problem, r->waiting);
    if (2 * used < width && fr_can_select(data.x)) {
        FR_TRY(fr_select_columns(r->run, data.x, columns, used, &design));
        data.x = &design;
        double *to = r->waiting;
        for (const double *from = to; from < r->waiting + count * size;) {
            for (int64_t k = 0; k < outputs; k++, from += width) {
                *to++ = from[0];
                for (int64_t a = 0; a < used; a++) *to++ = from[1 + columns[a]];
            }
            for (int64_t e = 0; e < extras; e++) *to++ = *from++;
        }
    }
    problem.data = &data;
    FR_TRY(fr_mean_losses(r->run, &problem, r->waiting, count, r->path->held_out_loss + r->scored));
    fr_release(r->run, mark);
    r->scored = r->done;
    return FR_OK;
}

double *fr_next_row(const fr_recorder *r) {
    const int64_t size = fr_parameters(r->problem);
    return r->path->coef ? r->path->coef + r->done * size
                         : r->waiting + (r->done - r->scored) * size;
}

fr_status fr_record_point(fr_recorder *r, fr_path_point point) {
    fr_path *path = r->path;
    const int64_t size = fr_parameters(r->problem), k = r->done;
    if (path->coef && path->held_out)
        fr_copy(fr_next_row(r), r->waiting + (k - r->scored) * size, size);
    path->loss[k] = point.loss, path->duality_gap[k] = point.duality_gap;
    path->iterations[k] = point.iterations, path->converged[k] = point.converged;
    r->done++;
    if (!path->held_out)
        r->scored = r->done;
    else if (r->done - r->scored == r->room || r->done == path->count)
        FR_TRY(score_waiting(r));
    if (path->options.observe && path->options.observe(path->options.host, point.value))
        r->run->status = FR_INTERRUPTED;
    return fr_poll(r->run);
}

fr_status fr_record_fit(fr_recorder *r, const double *coef, const fr_result *result, double loss) {
    const fr_search *search = &result->search;
    const int64_t size = fr_parameters(r->problem);
    const bool converged = search->outcome == FR_CONVERGED && !search->nearly_singular;
    fr_copy(coef, fr_next_row(r), size);
    if (result->separation) {
        fr_copy(result->separation, r->separation, size - r->problem->family.extras);
        r->path->separation = r->separation;
    }
    return fr_record_point(r, (fr_path_point){loss, search->value, result->duality_gap,
                                              search->iterations, converged});
}

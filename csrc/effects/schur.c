#include "effects/schur.h"
#include "effects/preconditioner.h"
#include "runtime/parallel.h"

typedef struct {
    const fr_effects *effects;
    const double *weights; /* by place */
    const double *inverse;
    double *out;
} job;

/* A task's scratch: the cells of a group, a double for each unknown, and the slots. */
enum { SCRATCH_PER_UNKNOWN = sizeof(fr_neighbour) / sizeof(double) + 2 };

/* Lists the group's cells at the start of the scratch, and sets `total` to its weight. */
static int64_t find_cells(const job *j, int64_t g, double *scratch, double *total) {
    const fr_effects *e = j->effects;
    *total = 0;
    for (int64_t place = e->starts[g]; place < e->starts[g + 1]; place++)
        *total += j->weights ? j->weights[place] : 1;
    int32_t *slots = (int32_t *)(scratch + (SCRATCH_PER_UNKNOWN - 1) * e->unknowns);
    return fr_group_cells(e, j->weights, g, 0, e->others, slots, (fr_neighbour *)scratch);
}

/* A group adds the sum of w b b' over its rows, less c c' / total for c the sum of w b. */
static void add_groups(void *context, int64_t task, double *matrix, double *scratch) {
    const job *j = context;
    const fr_effects *e = j->effects;
    const fr_neighbour *cells = (const fr_neighbour *)scratch;
    for (int64_t g = e->task_starts[task]; g < e->task_starts[task + 1]; g++) {
        double total;
        const int64_t count = find_cells(j, g, scratch, &total);
        for (int64_t a = 0; a < count; a++) {
            double *row = matrix + cells[a].vertex * e->unknowns;
            const double share = cells[a].weight / total;
            for (int64_t b = 0; b < count; b++) row[cells[b].vertex] -= share * cells[b].weight;
        }
        for (int64_t place = e->starts[g]; place < e->starts[g + 1]; place++) {
            const int32_t *codes = e->codes + place * e->others;
            for (int64_t a = 0; a < e->others; a++) {
                for (int64_t b = 0; b < e->others; b++)
                    matrix[codes[a] * e->unknowns + codes[b]] += j->weights ? j->weights[place] : 1;
            }
        }
    }
}

/* With m = c / total, a row has 1 / total + (b - m)' S^+ (b - m). */
static void find_leverages(void *context, int64_t task, double *sum, double *scratch) {
    (void)sum;
    const job *j = context;
    const fr_effects *e = j->effects;
    const fr_neighbour *cells = (const fr_neighbour *)scratch;
    double *times_mean = scratch + (SCRATCH_PER_UNKNOWN - 2) * e->unknowns; /* S^+ m */
    for (int64_t g = e->task_starts[task]; g < e->task_starts[task + 1]; g++) {
        double total;
        const int64_t count = find_cells(j, g, scratch, &total);
        double common = 1 / total;
        for (int64_t a = 0; a < count; a++) {
            const double *row = j->inverse + cells[a].vertex * e->unknowns;
            double product = 0;
            for (int64_t b = 0; b < count; b++) product += row[cells[b].vertex] * cells[b].weight;
            times_mean[cells[a].vertex] = product / total;
            common += cells[a].weight / total * (product / total);
        }
        for (int64_t place = e->starts[g]; place < e->starts[g + 1]; place++) {
            const int32_t *codes = e->codes + place * e->others;
            double own = common;
            for (int64_t a = 0; a < e->others; a++) {
                own -= 2 * times_mean[codes[a]];
                for (int64_t b = 0; b < e->others; b++)
                    own += j->inverse[codes[a] * e->unknowns + codes[b]];
            }
            j->out[fr_row_at(e, place)] = own;
        }
    }
}

static fr_status run_job(fr_run *run, job j, fr_sum sum, double *total) {
    const fr_effects *e = j.effects;
    const double cells = (double)fr_min(e->unknowns, e->places * e->others / e->groups);
    FR_TRY(fr_weights_by_place(run, e, j.weights, &j.weights));
    sum.terms = e->tasks, sum.scratch = SCRATCH_PER_UNKNOWN * e->unknowns, sum.context = &j;
    sum.term_work = (double)e->places * (10 + (double)e->others * cells) / (double)e->tasks;
    return fr_parallel_sum(run, &sum, total);
}

fr_status fr_schur_matrix(fr_run *run, const fr_effects *e, const double *weights, double *matrix) {
    const fr_sum sum = {.size = e->unknowns * e->unknowns, .add = add_groups};
    return run_job(run, (job){e, weights, NULL, NULL}, sum, matrix);
}

fr_status fr_effect_leverages(fr_run *run, const fr_effects *e, const double *weights,
                              const double *inverse, double *out) {
    return run_job(run, (job){e, weights, inverse, out}, (fr_sum){.add = find_leverages}, NULL);
}

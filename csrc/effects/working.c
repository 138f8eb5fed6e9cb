#include "effects/working.h"
#include "effects/sweep.h"
#include "linalg/kernels.h"

#include <float.h>
#include <math.h>

typedef struct {
    fr_family family;
    const fr_working_step *step;
} job;

enum { LOSS, GAIN, SUMS };

static double find_step(fr_working_step s, int64_t start, int64_t end) {
    const fr_quad *combination = (const fr_quad *)s.combination;
    double gain = 0;
    for (int64_t i = start; i < end; i++) {
        const fr_quad *row = (const fr_quad *)(s.z + i * s.width);
        fr_quad terms = row[0] * combination[0];
        for (int64_t q = 1; q < s.width / FR_QUAD; q++) terms += row[q] * combination[q];
        const double step = s.residuals[i] + ((terms[0] + terms[2]) + (terms[1] + terms[3]));
        gain += s.curvatures[i] * step * step, s.step[i] = step;
    }
    return gain / 2;
}

static void visit(void *context, fr_block *block, double *sums) {
    const fr_family family = ((const job *)context)->family;
    const fr_working_step s = *((const job *)context)->step;
    const int64_t ld = block->ld, start = block->start, rows = block->rows;
    double *y = block->arrays, *z = y + ld, *curvature = z + ld;
    if (s.combination) sums[GAIN] += find_step(s, start, start + rows);
    fr_copy(s.from + start, z, rows), fr_zero(z + rows, ld - rows);
    fr_axpy(s.share, s.step + start, z, rows);
    fr_copy(z, s.to + start, rows);
    fr_block_targets(block->data, block, y);
    sums[LOSS] += family.loss->evaluate(
        &(fr_loss_rows){ld, y, block->weight, block->weighted, family, NULL}, z, curvature);
    double *restrict residuals = s.residuals + start, *restrict curvatures = s.curvatures + start;
    for (int64_t i = 0; i < rows; i++) {
        const double least = s.least_curvature * fabs(z[i]);
        curvatures[i] = curvature[i] > least ? curvature[i] : least;
        residuals[i] = -z[i] / (curvatures[i] + DBL_MIN);
    }
    for (int64_t i = 0; i < rows; i++) s.z[(start + i) * s.width + s.target] = residuals[i];
}

fr_status fr_take_working_step(fr_run *run, const fr_problem *problem, fr_working_step *step) {
    double sums[SUMS];
    fr_pass pass = {.data = problem->data,
                    .arrays = 3,
                    .row_work = 12 + (double)step->width,
                    .size = SUMS,
                    .context = &(job){problem->family, step},
                    .visit = visit};
    FR_TRY(fr_run_pass(run, &pass, sums));
    step->loss = sums[LOSS], step->gain = sums[GAIN];
    return FR_OK;
}

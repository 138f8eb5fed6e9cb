/* Samples that favour the rows with a large y. Where the curvature rises with y, as it does for
 * counts, a few rows hold most of it, and a sample of blocks would miss them. */
#ifndef FR_GLM_SAMPLE_H
#define FR_GLM_SAMPLE_H

#include "design/pass.h"

enum { FR_SAMPLE_LEVELS = 3, FR_SAMPLE_RATIO = 4 };

/* At worst, such a sample is as good as an even one with this many times fewer rows. */
static const double FR_SAMPLE_WASTE = 3;

/* Level k has at most about one row in 4^(k + 1), weighted to stand for all. X is not copied. */
typedef struct {
    fr_design x[FR_SAMPLE_LEVELS];
    fr_data data[FR_SAMPLE_LEVELS];
} fr_samples;

/* y is one column of doubles, none negative, with this weighted mean; `weight` is the sum of the
 * weights as passes see them. The run owns the result, which is NULL if memory fails. */
const fr_samples *fr_draw_samples(fr_run *run, const fr_data *data, double mean, double weight);

/* The data that stands for one row in `stride`; all of it if `stride` is small. */
const fr_data *fr_sample_for(const fr_samples *samples, const fr_data *data, int64_t stride);

#endif

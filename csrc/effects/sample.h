/* Which rows a fit with fixed effects can learn from. The caller owns every array. */
#ifndef FR_EFFECTS_SAMPLE_H
#define FR_EFFECTS_SAMPLE_H

#include "effects/effects.h"

typedef enum {
    FR_ROW_KEPT,
    FR_ROW_EXCLUDED,  /* by the caller */
    FR_ROW_SINGLETON, /* the only row of some level, whose effect fits it exactly */
    FR_ROW_SEPARATED, /* in a level whose y is all at one end, so that its effect is infinite */
} fr_row_fate;

typedef struct {
    const fr_factor_codes *factors;
    int64_t count, rows;
    const double *repeats; /* optional: a row with more than 1 stands for several */
    /* Optional: -1 and 1 mark the rows whose y is at the lower and the upper end of its range. */
    const int8_t *ends;
} fr_effect_rows;

/* Drops rows until none that is left is a singleton or separated. `fates` has an fr_row_fate for
 * each row, and those that are not FR_ROW_KEPT stay so. Writes how many rows each level keeps to
 * `sizes`, factor after factor. */
fr_status fr_drop_exact_fits(fr_run *run, const fr_effect_rows *rows, uint8_t *fates,
                             int64_t *sizes);

/* Whether the kept rows of each level all lie in one cluster. `scratch` has an entry a level. */
bool fr_is_nested(fr_factor_codes factor, const int32_t *clusters, int64_t rows,
                  const uint8_t *fates, int32_t *scratch);

#endif

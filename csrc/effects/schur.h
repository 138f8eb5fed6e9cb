/* The Schur complement S of effects.h as a dense matrix, for few unknowns: it gives the exact rank
 * of the effects, and their leverages. `weights` are by row, or NULL. The caller owns every array.
 */
#ifndef FR_EFFECTS_SCHUR_H
#define FR_EFFECTS_SCHUR_H

#include "effects/effects.h"

/* Writes S to `matrix`, which has a row and a column for each unknown. */
fr_status fr_schur_matrix(fr_run *run, const fr_effects *effects, const double *weights,
                          double *matrix);

/* out[i] = d'(D'WD)^+ d for the indicators d of each kept row, which times its weight is its
 * leverage. `inverse` is any symmetric generalised inverse of S. */
fr_status fr_effect_leverages(fr_run *run, const fr_effects *effects, const double *weights,
                              const double *inverse, double *out);

#endif

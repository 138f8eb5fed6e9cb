/* The functions of fr_glm_objective that pass over the data. */
#ifndef FR_GLM_PASSES_H
#define FR_GLM_PASSES_H

#include "glm/objective.h"

/* Allocates their buffers, and sets the objective's functions. */
fr_status fr_glm_passes_init(fr_glm_objective *o);

#endif

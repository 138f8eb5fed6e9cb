/* Following the minimum as the penalty's alpha falls: the minima so far predict the next, and
 * proximal Newton corrects the prediction. */
#ifndef FR_OPTIM_CONTINUATION_H
#define FR_OPTIM_CONTINUATION_H

#include "optim/proximal_newton.h"

enum { FR_REMEMBERED = 3 }; /* minima, for a parabola; the penalty's kinks spoil a higher order */

typedef struct {
    fr_proximal *newton;
    int64_t count;
    double log_alpha[FR_REMEMBERED], *x[FR_REMEMBERED], *gradient[FR_REMEMBERED]; /* newest first */
} fr_continuation;

/* The run owns the memory. */
fr_status fr_continuation_init(fr_proximal *newton, fr_continuation *c);

/* Notes that the solver stands at the minimum for `alpha`. */
void fr_continuation_add(fr_continuation *c, double alpha);

/* After the penalty's alpha has changed: readies the solver, at a better start if it finds one. */
fr_status fr_continuation_predict(fr_continuation *c);

#endif

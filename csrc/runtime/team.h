/* The helper threads, which all callers share.
 *
 * An OpenMP region ends only when every thread of its team has passed through it. If one of them
 * has no core, because another process or a BLAS library's idle workers are spinning there, each
 * region then costs a time slice of the scheduler: 8 ms for 20 us of work. Here the caller starts
 * alone, helpers join as they get a core, and nobody waits for one that has not joined. */
#ifndef FR_TEAM_H
#define FR_TEAM_H

#include <stdbool.h>

/* Call before anything else here. Callers and helpers together keep to `cores`, where they can. */
void fr_team_init(int cores);

/* Calls step(context, thread) until it returns false: on this thread as number 0, and on up to
 * threads - 1 helpers, which may stop sooner. Returns when no step is running. */
typedef bool fr_step(void *context, int thread);
void fr_team_run(int threads, fr_step *step, void *context);

#endif

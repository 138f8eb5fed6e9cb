/* The helper threads, which all callers share.
 *
 * The caller starts alone, helpers join as they get a core, and nobody waits for one that has not
 * joined. That is why this is not OpenMP, whose regions end only when every thread has passed
 * through. If one of those has no core, because another process or a BLAS library's idle workers
 * are spinning there, each region costs a time slice of the scheduler: 8 ms for 20 us of work. */
#ifndef FR_TEAM_H
#define FR_TEAM_H

#include <stdbool.h>

/* Call before anything else here. Callers and helpers together keep to `cores`, where they can. */
void fr_team_init(int cores);

/* A helper inherits the CPU affinity of the thread that starts it, unless this was called: then it
 * runs on the CPUs so named. Call it before the first run. It has an effect only on Linux. */
void fr_team_allow_cpu(int cpu);

/* Calls step(context, thread) until it returns false: on this thread as number 0, and on up to
 * threads - 1 helpers, which may stop sooner. Returns when no step is running. */
typedef bool fr_step(void *context, int thread);
void fr_team_run(int threads, fr_step *step, void *context);

#endif

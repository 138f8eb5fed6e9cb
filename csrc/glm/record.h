/* Writing down the solutions of a path, and scoring them on its held-out rows. */
#ifndef FR_GLM_RECORD_H
#define FR_GLM_RECORD_H

#include "glm/path.h"

/* What is known of a solution besides its parameters. */
typedef struct {
    double loss, value, duality_gap; /* `value` includes the penalty */
    int64_t iterations;
    bool converged;
} fr_path_point;

/* The run owns the memory. */
typedef struct {
    fr_run *run;
    const fr_problem *problem;
    fr_path *path;
    int64_t done, scored; /* how many alphas are solved, and how many of those are scored */
    double *waiting;      /* the parameters of those in between */
    int64_t room;         /* for so many of them */
    double *separation;
} fr_recorder;

fr_status fr_recorder_init(fr_run *run, const fr_problem *problem, fr_path *path, fr_recorder *r);

/* Where the caller writes the next solution's parameters. */
double *fr_next_row(const fr_recorder *r);

/* Counts that solution, and tells the observer. */
fr_status fr_record_point(fr_recorder *r, fr_path_point point);

/* The same for a fit with these parameters and this mean loss. */
fr_status fr_record_fit(fr_recorder *r, const double *coef, const fr_result *result, double loss);

#endif

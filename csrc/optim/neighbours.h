/* A sparse approximate inverse of a noisy Hessian (Vecchia's approximation, or FSAI): each unknown
 * is regressed on the few later ones that it is most tied to. Estimating so few numbers takes far
 * fewer rows than the whole matrix does. */
#ifndef FR_OPTIM_NEIGHBOURS_H
#define FR_OPTIM_NEIGHBOURS_H

#include "linalg/factor.h"

enum { FR_NEIGHBOURS = 8 };

typedef struct {
    int64_t count, index[FR_NEIGHBOURS + 1];
    double weight[FR_NEIGHBOURS + 1];
} fr_neighbourhood;

/* The inverse is the sum of w w' over the unknowns' neighbourhoods. The run owns the arrays. */
typedef struct {
    int64_t size;
    fr_neighbourhood *each;
    double *spare;
} fr_neighbours;

/* From an equilibrated matrix, not yet factored, whose entries below `noise` mean nothing. */
fr_status fr_find_neighbours(fr_run *run, const fr_factor *h, double noise, fr_neighbours *out);

/* v = H^-1 v, approximately. */
void fr_neighbours_solve(const fr_neighbours *neighbours, double *v);

#endif

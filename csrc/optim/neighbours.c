#include "optim/neighbours.h"

#include <math.h>

/* The columns after j with the largest entries in row j, largest first, and then j itself. */
static void choose(const fr_factor *h, int64_t j, double noise, fr_neighbourhood *n) {
    const double *row = h->r + j * h->ld;
    n->count = 0;
    for (int64_t i = j + 1; i < h->size; i++) {
        if (!(fabs(row[i]) > noise)) continue;
        int64_t place = n->count;
        for (; place > 0 && fabs(row[n->index[place - 1]]) < fabs(row[i]); place--)
            n->index[place] = n->index[place - 1];
        n->index[place] = i;
        if (n->count < FR_NEIGHBOURS) n->count++;
        if (n->count == FR_NEIGHBOURS) noise = fabs(row[n->index[n->count - 1]]);
    }
    n->index[n->count++] = j;
}

fr_status fr_find_neighbours(fr_run *run, const fr_factor *h, double noise, fr_neighbours *out) {
    *out = (fr_neighbours){h->size, fr_alloc(run, h->size, sizeof *out->each),
                           fr_doubles(run, h->size)};
    fr_factor small;
    FR_TRY(fr_factor_init(run, &small, FR_NEIGHBOURS + 1, 0));
    for (int64_t j = 0; j < h->size; j++) {
        fr_neighbourhood *n = &out->each[j];
        choose(h, j, noise, n);
        small.size = n->count;
        for (int64_t a = 0; a < n->count; a++) {
            for (int64_t b = a; b < n->count; b++) {
                int64_t first = fr_min(n->index[a], n->index[b]);
                small.r[a * small.ld + b] = h->r[first * h->ld + fr_max(n->index[a], n->index[b])];
            }
            small.r[a * small.ld + a] = 1 + 1e-5; /* keeps exact ties definite */
        }
        FR_TRY(fr_cholesky(run, &small, 0));
        n->weight[n->count - 1] = 1;
        fr_solve_upper(&small, n->weight);
        for (int64_t a = 0; a < n->count; a++) n->weight[a] *= h->unit[n->index[a]];
    }
    return FR_OK;
}

void fr_neighbours_solve(const fr_neighbours *all, double *v) {
    fr_copy(v, all->spare, all->size);
    fr_zero(v, all->size);
    for (const fr_neighbourhood *n = all->each; n < all->each + all->size; n++) {
        double sum = 0;
        for (int64_t a = 0; a < n->count; a++) sum += n->weight[a] * all->spare[n->index[a]];
        for (int64_t a = 0; a < n->count; a++) v[n->index[a]] += sum * n->weight[a];
    }
}

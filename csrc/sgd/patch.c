#include "sgd/patch.h"
#include "linalg/kernels.h"
#include "runtime/parallel.h"

/* Columns in a task, and in a page of memory. */
enum { TASK_COLUMNS = 1 << 13, PAGE = 512 };
enum { AHEAD = 16 };                /* places, that are fetched before they are written */
static const double PLACE_WORK = 8; /* cycles, mostly spent waiting for memory */

static double *entry(fr_strided array, int64_t row, int64_t column) {
    return array.at + row * array.row_stride + column * array.column_stride;
}

/* Pages of zeros are only read, so memory that was never written stays unmapped. */
static void fade(const fr_patch *p, int64_t row, int64_t first, int64_t end) {
    for (int64_t j = first; j < end; j += PAGE) {
        const int64_t count = fr_min(PAGE, end - j);
        double *values = entry(p->whole, row, j);
        if (fr_linalg()->largest(values, count) == 0) continue;
        if (p->gainer.at) fr_axpy(1 - p->keep, values, entry(p->gainer, row, j), count);
        fr_scale(p->keep, values, values, count);
    }
}

static int64_t places_before(const fr_patches *all, int64_t column) {
    int64_t low = 0;
    for (int64_t high = all->place_count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (all->places[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void patch_columns(void *context, int64_t task, int thread) {
    (void)thread;
    const fr_patches *all = context;
    const int64_t first = task * TASK_COLUMNS, end = fr_min(all->width, first + TASK_COLUMNS);
    const int64_t first_place = places_before(all, first), end_place = places_before(all, end);
    for (const fr_patch *p = all->list; p < all->list + all->count; p++) {
        const fr_strided whole = p->whole, part = p->part;
        for (int64_t k = 0; p->keep != 1 && k < p->rows; k++) fade(p, k, first, end);
        for (int64_t j = first_place, rows = p->rows; j < end_place; j++) {
            __builtin_prefetch(entry(whole, 0, all->places[fr_min(j + AHEAD, end_place - 1)]), 1);
            for (int64_t k = 0; k < rows; k++)
                *entry(whole, k, all->places[j]) = *entry(part, k, j);
        }
    }
}

void fr_apply_patches(int threads, fr_patches *all) {
    double work = 0;
    for (const fr_patch *p = all->list; p < all->list + all->count; p++)
        work += (double)p->rows *
                (PLACE_WORK * (double)all->place_count + (p->keep != 1) * (double)all->width);
    fr_parallel_for(&(fr_run){.threads = threads}, fr_ceil_div(all->width, TASK_COLUMNS), work,
                    patch_columns, all);
}

#include "design/narrow.h"
#include "design/formats.h"
#include "simd/vector.h"

/* Here for the instruction that counts bits, which the baseline lacks. */
static int64_t renumber(const fr_design *x, const uint64_t *used, int64_t *before, fr_narrowed *n) {
    const bool wide = x->long_indices;
    const void *from = x->indices;
    void *to = (void *)n->design.indices;
    int64_t count = 0, *columns = n->columns;
    for (int64_t word = 0, words = fr_ceil_div(x->columns, 64); word < words; word++) {
        before[word] = count;
        for (uint64_t bits = used[word]; bits; bits &= bits - 1)
            columns[count++] = 64 * word + __builtin_ctzll(bits);
    }
    for (int64_t at = 0, entries = n->entries; at < entries; at++) {
        uint64_t j = (uint64_t)fr_index_at(from, at, wide), lower = ((uint64_t)1 << j % 64) - 1;
        int64_t place = before[j / 64] + __builtin_popcountll(used[j / 64] & lower);
        if (wide)
            ((int64_t *)to)[at] = place;
        else
            ((int32_t *)to)[at] = (int32_t)place;
    }
    return count;
}

/* Runs of zeros are only read, so memory that was never written stays unmapped. */
static void fade(double *values, double *heir, int64_t count, double keep) {
    enum { RUN = 64 };
    for (int64_t start = 0; start < count; start += RUN) {
        const int64_t end = fr_min(start + RUN, count);
        vec size = vset(end - start < RUN);
        if (end - start == RUN) {
            FR_UNROLL for (int j = 0; j < RUN; j += LANES) size =
                (vec)((vmask)size | (vmask)vload(values + start + j));
        }
        if (vsum(vabs(size)) == 0) continue;
        for (int64_t j = start; heir && j < end; j++) heir[j] += (1 - keep) * values[j];
        for (int64_t j = start; j < end; j++) values[j] *= keep;
    }
}

const fr_narrow_kernels FR_KERNELS(fr_narrower) = {renumber, fade};

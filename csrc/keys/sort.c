#include "keys/sort.h"
#include "keys/slices.h"

typedef struct {
    const int32_t *codes;
    int64_t *places, ld; /* [part][group]: first a count, then where its next row goes */
    int64_t parts, *order;
    const bool *wanted;
} sorting;

static void count_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const sorting s = *(const sorting *)context;
    int64_t *counts = s.places + part * s.ld;
    for (int64_t i = begin; i < end; i++) counts[s.codes[i]]++;
}

static void place_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    enum { AHEAD = 16 };
    const sorting s = *(const sorting *)context;
    int64_t *places = s.places + part * s.ld;
    for (int64_t i = begin; i < end; i++) {
        if (s.wanted && !s.wanted[s.codes[i]]) continue;
        if (i + AHEAD < end) __builtin_prefetch(s.order + places[s.codes[i + AHEAD]], 1);
        s.order[places[s.codes[i]]++] = i;
    }
}

static fr_status count_by_part(fr_run *run, sorting *s, int64_t rows, int64_t groups) {
    s->parts = fr_clamp(rows / groups, 1, fr_count_parts(run, rows)), s->ld = fr_padded(groups);
    s->places = fr_alloc(run, s->parts * s->ld, sizeof *s->places);
    return fr_each_slice(run, rows, s->parts, count_slice, s);
}

fr_status fr_count_rows(fr_run *run, const int32_t *codes, int64_t rows, int64_t groups,
                        int64_t *sizes) {
    sorting s = {.codes = codes};
    FR_TRY(count_by_part(run, &s, rows, groups));
    for (int64_t g = 0; g < groups; g++) {
        sizes[g] = 0;
        for (int64_t part = 0; part < s.parts; part++) sizes[g] += s.places[part * s.ld + g];
    }
    return FR_OK;
}

fr_status fr_sort_rows(fr_run *run, const int32_t *codes, int64_t rows, int64_t groups,
                       const bool *wanted, int64_t *order, int64_t *starts) {
    sorting s = {.codes = codes, .order = order, .wanted = wanted};
    FR_TRY(count_by_part(run, &s, rows, groups));
    starts[0] = 0;
    for (int64_t g = 0, next = 0; g < groups; starts[++g] = next) {
        for (int64_t part = 0; part < s.parts; part++) {
            int64_t *place = s.places + part * s.ld + g;
            const int64_t count = !wanted || wanted[g] ? *place : 0;
            *place = next, next += count;
        }
    }
    return fr_each_slice(run, rows, s.parts, place_slice, &s);
}

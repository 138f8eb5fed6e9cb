#include "keys/keys.h"
#include "keys/slices.h"

#include <string.h>

enum { FIRST_BITS = 6 }; /* a table starts with 2^6 slots, which hold the classes of most y */
static const uint64_t GOLDEN_RATIO = 0x9e3779b97f4a7c15; /* times 2^64, for Fibonacci hashing */

FR_INLINE uint64_t word_at(const char *item, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, item, bytes);
    return word;
}

/* The item itself if it has 8 bytes or fewer. */
FR_INLINE uint64_t hash_of(const char *item, int64_t size) {
    if (size <= 8) return word_at(item, (size_t)size);
    uint64_t hash = word_at(item + size - 8, 8);
    for (int64_t at = 0; at < size - 8; at += 8)
        hash = (hash ^ hash >> 29) * GOLDEN_RATIO + word_at(item + at, 8);
    return hash;
}

/* Where to look for a hash first, in a table of 2^bits slots. */
FR_INLINE uint64_t home_slot(uint64_t hash, int bits) {
    return (hash ^ hash >> 32) * GOLDEN_RATIO >> (64 - bits);
}

/* Whether two items that have the same hash are the same. */
FR_INLINE bool same_items(const char *a, const char *b, int64_t size) {
    if (size <= 8) return true;
    uint64_t difference = word_at(a + size - 8, 8) ^ word_at(b + size - 8, 8);
    for (int64_t at = 0; at < size - 8; at += 8)
        difference |= word_at(a + at, 8) ^ word_at(b + at, 8);
    return !difference;
}

typedef struct {
    uint64_t hash;
    int64_t taken; /* 1 + the code; zero in an empty slot */
} slot;

/* Open addressing. It grows on a worker thread, so its memory has a run of its own. */
typedef struct {
    _Alignas(64) fr_run memory;
    slot *slots;
    int64_t *first, count, room;
    int bits;
    int32_t *merged; /* each code's number in the first part's table */
} key_table;

typedef struct {
    const char *items;
    int64_t size;
    int32_t *codes;
    key_table *tables;
} coding;

/* Small tables stay emptier, since a probe that misses costs more than their memory. */
static bool grow(key_table *t) {
    const int bits = t->slots ? t->bits + 2 : FIRST_BITS;
    const int64_t size = (int64_t)1 << bits, room = size / (bits <= 16 ? 4 : 2);
    if (room > INT32_MAX) fr_require_memory(&t->memory, (double)SIZE_MAX);
    slot *slots = fr_alloc(&t->memory, size, sizeof *slots);
    int64_t *first = fr_alloc_unset(&t->memory, room, sizeof *first);
    if (t->memory.status) return false;
    for (int64_t old = 0; t->slots && old < (int64_t)1 << t->bits; old++) {
        if (!t->slots[old].taken) continue;
        uint64_t at = home_slot(t->slots[old].hash, bits);
        while (slots[at].taken) at = (at + 1) & (uint64_t)(size - 1);
        slots[at] = t->slots[old];
    }
    if (t->count) memcpy(first, t->first, (size_t)t->count * sizeof *first);
    t->slots = slots, t->first = first, t->bits = bits, t->room = room;
    return true;
}

/* The code of the item in `row`, which is added if it is new. The table must have room. */
FR_INLINE int32_t code_of(key_table *t, const char *items, int64_t size, int64_t row) {
    const uint64_t hash = hash_of(items + row * size, size);
    for (uint64_t at = home_slot(hash, t->bits);; at = (at + 1) & (((uint64_t)1 << t->bits) - 1)) {
        slot *s = t->slots + at;
        if (!s->taken) {
            t->first[t->count++] = row;
            *s = (slot){hash, t->count};
        } else if (s->hash != hash ||
                   !same_items(items + row * size, items + t->first[s->taken - 1] * size, size)) {
            continue;
        }
        return (int32_t)(s->taken - 1);
    }
}

FR_INLINE void code_rows(const coding *c, int64_t size, key_table *t, int64_t begin, int64_t end) {
    const char *items = c->items;
    int32_t *codes = c->codes;
    for (int64_t i = begin; i < end; i++) {
        if (t->count == t->room && !grow(t)) return;
        codes[i] = code_of(t, items, size, i);
    }
}

static void code_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const coding *c = context;
    switch (c->size) {
    case 1: code_rows(c, 1, c->tables + part, begin, end); break;
    case 2: code_rows(c, 2, c->tables + part, begin, end); break;
    case 4: code_rows(c, 4, c->tables + part, begin, end); break;
    case 8: code_rows(c, 8, c->tables + part, begin, end); break;
    default: code_rows(c, c->size, c->tables + part, begin, end);
    }
}

static void translate(int32_t *codes, const int32_t *table, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) codes[i] = table[codes[i]];
}

static void merge_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const coding *c = context;
    if (part) translate(c->codes, c->tables[part].merged, begin, end);
}

static fr_status require_table(fr_run *run, const key_table *t) {
    if (!t->memory.status) return FR_OK;
    run->memory_wanted = t->memory.memory_wanted;
    return run->status = t->memory.status;
}

static fr_status code_and_merge(fr_run *run, coding *c, int64_t rows, int64_t parts) {
    key_table *all = c->tables;
    FR_TRY(fr_each_slice(run, rows, parts, code_slice, c));
    for (key_table *t = all; t < all + parts; t++) FR_TRY(require_table(run, t));
    for (key_table *t = all + 1; t < all + parts; t++) {
        t->merged = fr_alloc_unset(run, t->count, sizeof *t->merged);
        for (int64_t k = 0; k < t->count; k++) {
            if (k % FR_SLICE == 0) FR_TRY(fr_poll(run));
            if (all->count == all->room && !grow(all)) return require_table(run, all);
            t->merged[k] = code_of(all, c->items, c->size, t->first[k]);
        }
    }
    return fr_each_slice(run, rows, parts, merge_slice, c);
}

typedef enum { MEASURE, MARK, RANK } ranking_pass;

/* Integers that lie close together index a table, and need no hash. */
typedef struct {
    ranking_pass pass;
    const void *items;
    int64_t size, least, span;
    int64_t *ends;  /* [part][FR_PAD]: the least and the greatest */
    int64_t *found; /* [part][span]: 1 + the first row with each value, or zero */
    int32_t *table, *codes;
} ranking;

FR_INLINE void rank_rows(ranking_pass pass, int size, const ranking *job, int64_t part,
                         int64_t begin, int64_t end) {
    const ranking r = *job;
    int64_t *ends = r.ends + part * FR_PAD, least = ends[0], most = ends[1];
    for (int64_t i = begin; i < end; i++) {
        const int64_t value = size == 8   ? (int64_t)word_at((const char *)r.items + 8 * i, 8)
                              : size == 4 ? (int32_t)word_at((const char *)r.items + 4 * i, 4)
                              : size == 2 ? (int16_t)word_at((const char *)r.items + 2 * i, 2)
                                          : ((const int8_t *)r.items)[i];
        if (pass == MEASURE) {
            least = fr_min(least, value), most = fr_max(most, value);
            continue;
        }
        /* Clamped, so that keys which another thread is changing cannot lead outside the table. */
        const uint64_t distance = (uint64_t)value - (uint64_t)r.least;
        const int64_t at = distance < (uint64_t)r.span ? (int64_t)distance : 0;
        if (pass == RANK)
            r.codes[i] = r.table[at];
        else if (!r.found[part * r.span + at])
            r.found[part * r.span + at] = i + 1;
    }
    if (pass == MEASURE) ends[0] = least, ends[1] = most;
}

static void rank_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    const ranking *r = context;
    FR_UNROLL for (ranking_pass pass = MEASURE; pass <= RANK; pass++) {
        FR_UNROLL for (int size = 1; size <= 8; size *= 2) {
            if (pass == r->pass && size == r->size) rank_rows(pass, size, r, part, begin, end);
        }
    }
}

/* Leaves `distinct` at zero if the items are too far apart. */
static fr_status code_by_rank(fr_run *run, ranking *r, int64_t rows, const int64_t **first,
                              int64_t *distinct) {
    int64_t parts = fr_count_parts(run, rows), most = INT64_MIN;
    r->ends = fr_alloc_unset(run, parts * FR_PAD, sizeof *r->ends), r->least = INT64_MAX;
    FR_TRY(run->status);
    for (int64_t k = 0; k < parts; k++)
        r->ends[k * FR_PAD] = r->least, r->ends[k * FR_PAD + 1] = most;
    FR_TRY(fr_each_slice(run, rows, parts, rank_slice, r));
    for (int64_t k = 0; k < parts; k++) {
        r->least = fr_min(r->least, r->ends[k * FR_PAD]);
        most = fr_max(most, r->ends[k * FR_PAD + 1]);
    }
    if ((uint64_t)most - (uint64_t)r->least >= (uint64_t)fr_min(rows, INT32_MAX)) return FR_OK;

    r->span = most - r->least + 1, parts = fr_min(parts, rows / r->span);
    r->found = fr_alloc(run, parts * r->span, sizeof *r->found);
    r->table = fr_alloc(run, r->span, sizeof *r->table);
    r->pass = MARK;
    FR_TRY(fr_each_slice(run, rows, parts, rank_slice, r));
    for (int64_t at = 0; at < r->span; at++) {
        int64_t row = 0;
        for (int64_t k = 0; k < parts && !row; k++) row = r->found[k * r->span + at];
        if (row) r->table[at] = (int32_t)*distinct, r->found[(*distinct)++] = row - 1;
    }
    *first = r->found, r->pass = RANK;
    return fr_each_slice(run, rows, fr_count_parts(run, rows), rank_slice, r);
}

fr_status fr_code_keys(fr_run *run, const void *items, int64_t rows, int64_t size, int32_t *codes,
                       const int64_t **first, int64_t *distinct) {
    ranking r = {.pass = MEASURE, .items = items, .size = size, .codes = codes};
    *distinct = 0;
    if (size == 1 || size == 2 || size == 4 || size == 8)
        FR_TRY(code_by_rank(run, &r, rows, first, distinct));
    if (*distinct) return FR_OK;
    const int64_t parts = fr_count_parts(run, rows);
    coding c = {items, size, codes, fr_alloc(run, parts, sizeof(key_table))};
    FR_TRY(run->status);
    for (int64_t k = 0; k < parts; k++) c.tables[k].memory.memory_limit = run->memory_limit;
    if (code_and_merge(run, &c, rows, parts) == FR_OK) {
        int64_t *copy = fr_alloc_unset(run, c.tables->count, sizeof *copy);
        if (copy && rows) memcpy(copy, c.tables->first, (size_t)c.tables->count * sizeof *copy);
        *first = copy, *distinct = c.tables->count;
    }
    for (int64_t k = 0; k < parts; k++) fr_release(&c.tables[k].memory, NULL);
    return run->status;
}

typedef struct {
    int32_t *codes;
    const int32_t *table;
} recoding;

static void recode_slice(void *context, int64_t part, int64_t begin, int64_t end) {
    (void)part;
    const recoding *r = context;
    translate(r->codes, r->table, begin, end);
}

fr_status fr_recode_keys(fr_run *run, int32_t *codes, int64_t rows, const int32_t *table) {
    return fr_each_slice(run, rows, fr_count_parts(run, rows), recode_slice,
                         &(recoding){codes, table});
}

#include "runtime/run.h"
#include "runtime/system.h"

#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { ALIGNMENT = 64, LARGE = 1 << 17 /* bytes, from which malloc maps its own pages */ };

enum { HUGE_PAGE = 2 << 20 };
/* Room costs nothing until it is written to. Above this size, glibc would not keep it for the next
 * run. */
enum { LEAST_ARENA = 30 << 20 };

typedef struct fr_arena {
    struct fr_arena *next;
    char *start, *top, *end;
} arena;

struct fr_allocation {
    fr_allocation *previous;
    double bytes;
    arena *arena; /* NULL if it has memory of its own */
};

static fr_status refuse(fr_run *run, double bytes) {
    run->memory_wanted = run->memory_used + bytes;
    return run->status = FR_NO_MEMORY;
}

fr_status fr_require_memory(fr_run *run, double bytes) {
    FR_TRY(run->status);
    bool fits = run->memory_used + bytes <= run->memory_limit && bytes < (double)(SIZE_MAX / 2);
    return fits ? FR_OK : refuse(run, bytes);
}

/* Faulting in a large buffer 4 KiB at a time can cost more than the work done in it. */
static void prefer_huge_pages(char *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    size_t skip = -(uintptr_t)start % 4096;
    if (bytes >= 4 << 20) madvise(start + skip, bytes - skip, MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}

/* The bytes left over by alignment would hide a short overrun from AddressSanitizer. */
static void forbid(char *start, char *end) {
#ifdef __SANITIZE_ADDRESS__
    __asan_poison_memory_region(start, (size_t)(end - start));
#else
    (void)start, (void)end;
#endif
}

/* AddressSanitizer must see each release. */
static bool may_recycle(const fr_run *run) {
#ifdef __SANITIZE_ADDRESS__
    (void)run;
    return false;
#else
    return run->recycles;
#endif
}

/* An arena with room for `bytes` more, or NULL. Empty ones that are too small are freed. */
static arena *arena_for(fr_run *run, size_t bytes) {
    arena *a, **link = &run->arenas;
    while ((a = *link) && (size_t)(a->end - a->top) < bytes) {
        if (a->top == a->start)
            *link = a->next, free(a);
        else
            link = &a->next;
    }
    if (a) return a;
    const size_t capacity = bytes < LEAST_ARENA / 2 ? LEAST_ARENA : bytes + bytes / 2 + HUGE_PAGE;
    if (!(a = *link = malloc(capacity))) return NULL;
    char *start = (char *)(a + 1) + -(uintptr_t)(a + 1) % HUGE_PAGE;
    *a = (arena){NULL, start, start, (char *)a + capacity};
    prefer_huge_pages(start, (size_t)(a->end - start));
    return a;
}

static fr_allocation *obtain(fr_run *run, size_t bytes) {
    const size_t whole = sizeof(fr_allocation) + ALIGNMENT + bytes;
    fr_allocation *found;
    arena *a = NULL;
    if (bytes >= LARGE && may_recycle(run)) {
        const size_t aligned = whole + -whole % ALIGNMENT;
        if (!(a = arena_for(run, aligned))) return NULL;
        found = (fr_allocation *)(void *)a->top, a->top += aligned;
    } else {
        if (!(found = malloc(whole))) return NULL;
        prefer_huge_pages((char *)(found + 1), bytes);
    }
    found->arena = a;
    return found;
}

void *fr_alloc_unset(fr_run *run, int64_t count, size_t size) {
    double bytes = (double)count * (double)size;
    if (fr_require_memory(run, bytes)) return NULL;
    fr_allocation *allocation = --run->until_failure ? obtain(run, (size_t)count * size) : NULL;
    if (!allocation) {
        refuse(run, bytes);
        return NULL;
    }
    allocation->previous = run->allocations, allocation->bytes = bytes;
    run->allocations = allocation;
    run->memory_used += bytes;
    char *room = (char *)(allocation + 1), *start = room + -(uintptr_t)room % ALIGNMENT;
    forbid(room, start);
    forbid(start + (size_t)count * size, room + ALIGNMENT + (size_t)count * size);
    return start;
}

void *fr_alloc(fr_run *run, int64_t count, size_t size) {
    void *memory = fr_alloc_unset(run, count, size);
    return memory ? memset(memory, 0, (size_t)count * size) : NULL;
}

fr_status fr_append(fr_run *run, double value, double **list, int64_t *count, int64_t *room) {
    if (*count == *room) {
        double *longer = fr_doubles(run, 4 * *room + 32);
        FR_TRY(run->status);
        if (*count) memcpy(longer, *list, (size_t)*count * sizeof *longer);
        *list = longer, *room = 4 * *room + 32;
    }
    (*list)[(*count)++] = value;
    return FR_OK;
}

void fr_release(fr_run *run, fr_allocation *mark) {
    while (run->allocations != mark) {
        fr_allocation *last = run->allocations;
        run->allocations = last->previous;
        run->memory_used -= last->bytes;
        if (last->arena)
            last->arena->top = (char *)last;
        else
            free(last);
    }
    for (arena *a; !mark && (a = run->arenas); free(a)) run->arenas = a->next;
}

fr_status fr_poll(fr_run *run) {
    if (run->status || !run->interrupted) return run->status;
    double now = fr_seconds();
    if (now < run->next_poll) return FR_OK;
    /* The first call only starts the clock, so a short run never calls the host. */
    if (run->next_poll > 0 && run->interrupted(run->host)) run->status = FR_INTERRUPTED;
    run->next_poll = fr_seconds() + 0.05;
    return run->status;
}

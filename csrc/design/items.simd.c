#include "design/items.h"
#include "design/formats.h"

enum { PIECE = 32 };

FR_INLINE double item_at(fr_integer type, bool float32, const void *items, int64_t at) {
    switch (type) {
    case FR_INT8: return ((const int8_t *)items)[at];
    case FR_INT16: return ((const int16_t *)items)[at];
    case FR_INT32: return ((const int32_t *)items)[at];
    case FR_INT64: return (double)((const int64_t *)items)[at];
    case FR_UINT8: return ((const uint8_t *)items)[at];
    case FR_UINT16: return ((const uint16_t *)items)[at];
    case FR_UINT32: return ((const uint32_t *)items)[at];
    case FR_UINT64: return (double)((const uint64_t *)items)[at];
    default: return fr_value_at(items, at, float32);
    }
}

FR_INLINE void convert(fr_integer type, bool float32, const char *restrict from, int64_t item,
                       int64_t step, int64_t count, int64_t ahead, double *restrict to) {
    const int64_t bytes = PIECE * step * item, fetched = ahead && bytes <= PIECE * 64 ? bytes : 0;
    for (; count >= PIECE; count -= PIECE, from += bytes, to += PIECE) {
        for (int64_t at = 0; at < fetched; at += 64)
            __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)(ahead + at)), 0, 2);
        if (step == 1) {
            for (int i = 0; i < PIECE; i++) to[i] = item_at(type, float32, from, i);
        } else {
            FR_UNROLL for (int i = 0; i < PIECE; i++) to[i] =
                item_at(type, float32, from, i * step);
        }
    }
    if (fetched) __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)ahead), 0, 2);
    for (int64_t i = 0; i < count; i++) to[i] = item_at(type, float32, from, i * step);
}

static void read_line(const fr_design *x, int64_t first, int64_t step, int64_t count, int64_t ahead,
                      double *to) {
    const int64_t item = fr_item_bytes(x);
    const char *from = (const char *)x->values + first * item;
    if (x->float32) {
        convert(FR_NOT_INTEGER, true, from, item, step, count, ahead * item, to);
        return;
    }
    FR_UNROLL for (fr_integer type = FR_NOT_INTEGER; type <= FR_UINT64; type++) {
        if (type == x->integer) convert(type, false, from, item, step, count, ahead * item, to);
    }
}

const fr_item_kernels FR_KERNELS(fr_items) = {read_line};

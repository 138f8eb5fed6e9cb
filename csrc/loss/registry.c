/* The losses by name. The build writes losses.inc, with an FR_LOSS(name) for each of their files.
 */
#include "loss/loss.h"

#include <string.h>

#define FR_LOSS(name)                                                                              \
    extern const fr_loss fr_##name##_loss_wide, fr_##name##_loss_baseline, fr_##name##_loss_avx2,  \
        fr_##name##_loss_avx512;
#include "losses.inc"
#undef FR_LOSS

static const struct {
    const char *name;
    const fr_loss *by_isa[FR_ISA_COUNT];
} LOSSES[] = {
#define FR_LOSS(name)                                                                              \
    {#name,                                                                                        \
     {FR_IF_WIDE(fr_##name##_loss_wide), &fr_##name##_loss_baseline,                               \
      FR_IF_AVX2(fr_##name##_loss_avx2), FR_IF_AVX512(fr_##name##_loss_avx512)}},
#include "losses.inc"
};

const fr_loss *fr_loss_named(const char *name) {
    for (size_t i = 0; i < sizeof LOSSES / sizeof *LOSSES; i++) {
        if (!strcmp(name, LOSSES[i].name)) return LOSSES[i].by_isa[fr_current_isa];
    }
    return NULL;
}

const char *fr_loss_name(const fr_loss *loss) {
    size_t i = 0;
    while (LOSSES[i].by_isa[fr_current_isa] != loss) i++;
    return LOSSES[i].name;
}

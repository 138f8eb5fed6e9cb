/* The losses by name. The build writes losses.inc, with an FR_LOSS(name) for each of their files.
 */
#include "loss/loss.h"

#include <string.h>

#define FR_LOSS(name) FR_DECLARE_KERNELS(fr_loss, fr_##name##_loss)
#include "losses.inc"
#undef FR_LOSS

static const struct {
    const char *name;
    const fr_loss *(*get)(void);
} LOSSES[] = {
#define FR_LOSS(name) {#name, fr_##name##_loss},
#include "losses.inc"
};

const fr_loss *fr_loss_named(const char *name) {
    for (size_t i = 0; i < sizeof LOSSES / sizeof *LOSSES; i++) {
        if (!strcmp(name, LOSSES[i].name)) return LOSSES[i].get();
    }
    return NULL;
}

const char *fr_loss_name(const fr_loss *loss) {
    size_t i = 0;
    while (LOSSES[i].get() != loss) i++;
    return LOSSES[i].name;
}

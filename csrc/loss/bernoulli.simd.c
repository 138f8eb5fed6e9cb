/* -y log p - (1 - y) log(1 - p), for y of 0 or 1 and any binomial link. */
#include "loss/binomial_links.h"

const fr_loss FR_KERNELS(fr_bernoulli_loss) = {
    .classes = true, .evaluate = evaluate_outcomes, .start = start_outcomes};

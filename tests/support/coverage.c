/* Linked into each sanitized extension, to tell libFuzzer which of its branches have run.
 *
 * gcc can only call a function in each basic block, and libFuzzer only reads arrays of counters.
 * So this function counts in such an array, at a place that is hashed from its caller's address.
 */
#include <stdint.h>

#define BITS 14
#define SIZE (1 << BITS)
#define PRIVATE __attribute__((visibility("hidden")))

void __sanitizer_cov_8bit_counters_init(uint8_t *, uint8_t *) __attribute__((weak));
void __sanitizer_cov_pcs_init(uintptr_t *, uintptr_t *) __attribute__((weak));

static uint8_t counters[SIZE];
static uintptr_t places[2 * SIZE]; /* libFuzzer insists on an address and flags for each counter */

PRIVATE void __sanitizer_cov_trace_pc(void) {
    uint64_t offset = (uintptr_t)__builtin_return_address(0) - (uintptr_t)counters;
    counters[offset * 0x9E3779B97F4A7C15u >> (64 - BITS)]++;
}

/* gcc also reports comparisons of floats, which libFuzzer has no function for. */
PRIVATE void __sanitizer_cov_trace_cmpf(float left, float right) {}
PRIVATE void __sanitizer_cov_trace_cmpd(double left, double right) {}

__attribute__((constructor)) static void announce(void) {
    if (!__sanitizer_cov_8bit_counters_init || !__sanitizer_cov_pcs_init)
        return;
    for (int index = 0; index < SIZE; index++)
        places[2 * index] = (uintptr_t)announce;
    __sanitizer_cov_8bit_counters_init(counters, counters + SIZE);
    __sanitizer_cov_pcs_init(places, places + 2 * SIZE);
}

#pragma once

// Chooses the instruction sets that vector code is compiled for, so it comes before any of Highway's headers.
// The others add seconds of compile time and no speed, since that code waits for memory.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

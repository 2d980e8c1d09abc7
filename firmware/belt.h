// Where the belt is: by the encoder or, without one, by the clock.
#pragma once

#include "clock.h"
#include "encoder.h"

extern bool belt_has_encoder;

static inline uint32_t belt_position(void) { return belt_has_encoder ? encoder.count : now_us; }

// How far it will run in this time.
static inline uint32_t belt_lead(uint32_t us) {
    return belt_has_encoder ? (uint32_t)(encoder.counts_per_us * us + 0.5f) : us;
}

static inline bool belt_moving(void) { return !belt_has_encoder || !(encoder.still || encoder.backed_up); }

// The photo-eye, and the camera's trigger and strobe. They run in interrupts, so the exposure never waits for the loop.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sighting {
    uint16_t triggers;  // since the boot
    uint16_t ticks, steps;  // the timer and the encoder at the last of them
};

extern volatile bool eye_blocked, eye_ignored;

void eye_init(void);
void eye_set(uint16_t debounce_us, uint16_t strobe_us);
struct sighting eye_last(void);

// A quadrature encoder. Every edge of both channels is a count, and A leads B when the belt runs forwards.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct encoder {
    uint32_t count;
    float counts_per_us;  // never negative
    bool backed_up, still;
};

extern struct encoder encoder;
extern volatile uint16_t encoder_steps;  // the count's low bits, for other interrupts to note

void encoder_init(void);
void encoder_update(void);
void encoder_forget_furthest(void);
uint32_t encoder_at(uint16_t steps);

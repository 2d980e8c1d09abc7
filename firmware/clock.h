// Time in microseconds, from Timer 1. Interrupts note the timer's 16 bits, and the loop makes a time of them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TICK_US 4
#define MS 1000UL

extern uint32_t now_us;  // when this turn of the loop began

void clock_init(void);
void clock_update(void);
uint32_t clock_at(uint16_t ticks);  // within 131 ms of now

// Times and positions wrap, so they are compared by their difference.
static inline bool reached(uint32_t now, uint32_t mark) { return (int32_t)(now - mark) >= 0; }
static inline uint32_t later(uint32_t one, uint32_t other) { return reached(one, other) ? one : other; }

#include "clock.h"

#include <avr/io.h>
#include <util/atomic.h>

uint32_t now_us;
static uint16_t now_ticks;

void clock_init(void) {
    TCCR1A = 0;
    TCCR1B = _BV(CS11) | _BV(CS10);
}

void clock_update(void) {
    uint16_t ticks;
    ATOMIC_BLOCK(ATOMIC_FORCEON) { ticks = TCNT1; }
    now_us += (uint32_t)(uint16_t)(ticks - now_ticks) * TICK_US;
    now_ticks = ticks;
}

uint32_t clock_at(uint16_t ticks) { return now_us + (int32_t)(int16_t)(ticks - now_ticks) * TICK_US; }

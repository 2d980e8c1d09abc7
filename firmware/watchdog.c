#include "watchdog.h"

#include <avr/interrupt.h>
#include <avr/wdt.h>

#include "pins.h"

// The watchdog stays on through its own reset, so it is stopped before anything else runs.
__attribute__((naked, used, section(".init3"))) static void stop(void) {
    MCUSR = 0;
    wdt_disable();
}

// The old Nano bootloader does not stop it, and is reset for ever. So the first time-out restarts the program without
// the bootloader. Only if interrupts are dead too does the second reset the chip.
ISR(WDT_vect) {
    pins_init();
    __asm__ volatile("jmp 0");
}

void watchdog_init(void) {
    wdt_enable(WDTO_30MS);
    WDTCSR |= _BV(WDIE);
}

void watchdog_feed(void) { wdt_reset(); }

// The reference controller for sortline: the host decides, and this keeps time. See docs/firmware.md.

#include <avr/interrupt.h>

#include "board.h"
#include "clock.h"
#include "contacts.h"
#include "encoder.h"
#include "eye.h"
#include "pins.h"
#include "shots.h"
#include "uart.h"
#include "watchdog.h"

int main(void) {
    pins_init();
    watchdog_init();
    clock_init();
    encoder_init();
    eye_init();
    shots_init();
    uart_init();
    sei();
    for (;;) {
        watchdog_feed();
        clock_update();
        encoder_update();
        contacts_update();
        board_sense();
        board_drive();
        board_receive();
        board_transmit();
    }
}

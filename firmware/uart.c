#include "uart.h"

#include <avr/interrupt.h>

#define BAUD_TOL 3  // 16 MHz makes 115200 baud 2.1% fast, as for every Arduino sketch
#include <util/setbaud.h>

#define SIZE 64  // a power of two

static volatile uint8_t received[SIZE], head, tail;
static const uint8_t *volatile sending;
static volatile uint8_t unsent;

ISR(USART_RX_vect) {
    uint8_t byte = UDR0, at = tail;
    if ((uint8_t)(at - head) < SIZE) {  // a byte that is dropped spoils its frame, which then comes again
        received[at % SIZE] = byte;
        tail = at + 1;
    }
}

ISR(USART_UDRE_vect) {
    UDR0 = *sending++;
    if (!--unsent) UCSR0B &= ~_BV(UDRIE0);
}

void uart_init(void) {
    UCSR0A = USE_2X << U2X0;
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UBRR0 = UBRR_VALUE;
    UCSR0B = _BV(RXCIE0) | _BV(RXEN0) | _BV(TXEN0);
}

uint8_t uart_available(void) { return tail - head; }

uint8_t uart_peek(uint8_t place) { return received[(uint8_t)(head + place) % SIZE]; }

void uart_drop(uint8_t count) { head += count; }

bool uart_busy(void) { return unsent; }

void uart_send(const void *bytes, uint8_t count) {
    sending = bytes;
    unsent = count;
    __asm__ volatile("" ::: "memory");  // the bytes are written before the interrupt may read them
    UCSR0B |= _BV(UDRIE0);
}

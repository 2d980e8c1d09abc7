// The serial port. Nothing here waits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

void uart_init(void);

uint8_t uart_available(void);
uint8_t uart_peek(uint8_t place);
void uart_drop(uint8_t count);

bool uart_busy(void);
void uart_send(const void *bytes, uint8_t count);  // they must stay as they are while it is busy

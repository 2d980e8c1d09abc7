// The session and the run permit.
#pragma once

void board_sense(void);
void board_receive(void);
void board_drive(void);
void board_transmit(void);

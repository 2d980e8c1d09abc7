// The interlock, running and reset inputs.
#pragma once

#include <stdint.h>

extern uint8_t contacts;  // as the bits of a Status

void contacts_update(void);
uint8_t contacts_report(void);  // for a Status. A press of reset shows in several, since one can be lost

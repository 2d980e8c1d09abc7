// Restarts the controller, and so makes it safe, if the loop has not turned for 32 ms.
#pragma once

void watchdog_init(void);
void watchdog_feed(void);

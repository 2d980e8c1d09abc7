// The controller's end of a session: each message arrives once and in order, whatever the wire does to it.
#pragma once

#include "wire.h"

#define QUEUED(payload) (1 + sizeof(payload))  // the room that a message takes

extern uint32_t session;  // 0 before the first
extern uint32_t heard_at_us;

void channel_open(uint32_t number);  // drops what was unsent
uint16_t channel_room(void);
void channel_queue(uint8_t kind, const void *payload);  // the caller has made sure of the room

void channel_hear(const struct packet *packet);
bool channel_accept(const struct packet *packet);  // whether it is the next message, to be acted on

bool channel_next(struct packet *packet);  // whether a message is due
void channel_send(struct packet *packet);

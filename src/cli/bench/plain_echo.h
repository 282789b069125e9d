/* The listener's part in shunt doctor's test of plain sockets: an echo server under `shunt run`. */
#pragma once

#include "cli/bench/control.h"

/* Answers FRAME_PLAIN_ECHO with a port, in decimal, and echoes one connection there. A `port` of 0 picks any. */
int plain_echo_serve(struct control *control, uint16_t port);
/* Replaces this process with DOCTOR_PLAIN_TCP under `shunt run`. The arguments may be NULL from either on. Returns only
 * FAILED. */
int plain_echo_exec(const char *first, const char *second);

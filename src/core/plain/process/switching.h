/* Obeying `shunt off` (base/off_switch.h). The switch is read before each handshake, and at each of the service
 * thread's checks, so the fast path never looks at it. */
#pragma once

#include "base/off_switch.h"

struct off_switch switching_read(void);
bool switching_covers_socket(const struct off_switch *state, int fd);

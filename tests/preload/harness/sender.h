/* A peer that is stopped or killed while the bytes that it has sent are on the ring alone. A case may have one. */
#pragma once

#include "preload/harness/peer.h"

#include <stddef.h>

/* Closes the listener. The sender waits for send_and_die, and then sends this much of the pattern. */
struct peer start_sender(int listener, size_t size);
/* If the bytes went by TCP under the preload, the run ends here, in doubt. */
void send_and_die(struct peer sender);
/* Returns a sender that has sent this much and stopped. If it is continued, it sends as much again and exits. */
struct peer start_stopped_sender(size_t size);

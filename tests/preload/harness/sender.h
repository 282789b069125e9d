/* A peer that is stopped or killed while the bytes that it has sent are on the ring alone. A case may have one. */
#pragma once

#include "preload/harness/peer.h"

#include <stddef.h>

/* Closes the listener. The sender waits for one of the calls below, and then sends this much of the pattern. */
struct peer start_sender(int listener, size_t size);
/* If the bytes went by TCP under the preload, the run ends here, in doubt. */
void send_and_die(struct peer sender);
/* If the sender is continued, it sends as much again and exits. */
void send_and_stop(struct peer sender);

/* What an administrator has set for all rsockets, in /etc/rdma/rsocket/. */
#pragma once

#include <stdint.h>

struct rsocket_defaults {
	uint32_t send_buffer, receive_buffer, send_queue, receive_queue, inline_size, map_slots;
	uint32_t spin_us;
};

/* Fields whose file is missing, or does not begin with a number, keep what they hold. */
void rsocket_defaults_read(struct rsocket_defaults *defaults);

#include "core/adapter/peers.h"

void cm_take_packet(struct peer *peer, const void *packet, size_t size)
{
	(void)peer, (void)packet, (void)size;
}

void cm_peer_lost(struct peer *peer)
{
	(void)peer;
}

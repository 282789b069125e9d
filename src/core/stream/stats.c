/* Opens a stream's stats slot, which `shunt stat` reads. */
#include "core/stream/sock.h"

void sock_open_stats_slot(struct sock *sock)
{
	const struct link *link = sock->link;
	struct stats_description description;
	stats_describe(&description, sock->kind->face, (enum stats_path)link->path, sock->handle.fd,
	               sock->kind->fixed_reason ? sock->kind->fixed_reason : sock->reason);
	if (link_has_addresses(link)) {
		description.local = link->facts->own;
		description.peer = link->facts->peer;
	}
	stats_slot_open(&sock->stats_slot, &description);
}

OUT_OF_LINE void sock_count_first(struct sock *sock, enum flow flow, size_t bytes)
{
	sock_open_stats_slot(sock);
	stats_slot_count(&sock->stats_slot, flow, bytes);
}

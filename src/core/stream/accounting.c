/* What `shunt stat` is told of a stream. */
#include "core/stream/sock.h"

void sock_open_account(struct sock *sock)
{
	const struct link *link = sock->link;
	struct ledger_description description;
	ledger_describe(&description, sock->kind->face, (enum ledger_path)link->path, sock->handle.fd,
	                sock->kind->fixed_reason ? sock->kind->fixed_reason : sock->reason);
	if (link_has_addresses(link)) {
		description.local = link->facts->own;
		description.peer = link->facts->peer;
	}
	account_open(&sock->account, &description);
}

OUT_OF_LINE void sock_count_first(struct sock *sock, enum flow flow, size_t bytes)
{
	sock_open_account(sock);
	account_count(&sock->account, flow, bytes);
}

#include "cli/stat/causes.h"

#include "core/plain/api.h"

static void read_facts(struct census_process *process)
{
	const pid_t pid = process->inspection.pid;
	if (process->has_facts)
		return;
	process->has_facts = true;
	process->has_filter = process_has_filter(pid);
	process->off_switch = process_switch(pid);
}

enum fallback_reason cause_in_process(struct census_process *process)
{
	if (!process->has_linkage && !process->inspection.page.is_read) /* with a page, shunt works in it */
		process->linkage = process_linkage(process->inspection.pid);
	process->has_linkage = true;
	if (process->linkage == LINKAGE_GO)
		return OUTSIDE_GO;
	if (process->inspection.has_preload)
		return process->whole ? process->whole->why : FALLBACK_NONE;
	return process->linkage == LINKAGE_GLIBC || process->linkage == LINKAGE_UNKNOWN ? OUTSIDE_NOT_LOADED
	                                                                                : OUTSIDE_NO_GLIBC;
}

bool cause_may_be_filter(struct census_process *process)
{
	read_facts(process);
	return process->has_filter && !process->inspection.page.is_read;
}

/* Whether the kernel has counted several times the calls after which a socket gets a stats slot. A small segment is at
 * least one call, and a large write counts as many. */
static bool is_past_counting(const struct tcp_socket *socket)
{
	enum { CALLS = 4 * PLAIN_CALLS_TO_MOVE, SMALL_SEGMENT = 1000 };
	return socket->sent + socket->received >= (uint64_t)CALLS * PLAIN_BYTES_A_CALL ||
	       (socket->sent_segments >= CALLS && socket->sent / socket->sent_segments < SMALL_SEGMENT);
}

static enum fallback_reason cause_without_slot(const struct socket_holder *holder, const struct tcp_socket *socket)
{
	if (holder->fd <= 2)
		return DISABLED_STDIO;
	if (!is_past_counting(socket))
		return FALLBACK_NONE;
	return cause_may_be_filter(holder->process) ? OUTSIDE_SANDBOX : OUTSIDE_UNSEEN;
}

bool cause_may_be_peer(enum fallback_reason why)
{
	return why == FALLBACK_NO_ANSWER || why == FALLBACK_PEER_LEFT || why == FALLBACK_UNPROVEN;
}

static uint16_t port_of(const union ip_address *address)
{
	return ntohs(address->v4.sin_port);
}

enum fallback_reason cause_at_end(const struct socket_holder *holder, const struct tcp_socket *socket)
{
	if (holder->entry && holder->entry->path != STATS_TCP)
		return FALLBACK_NONE;
	/* Reading the program's file is slow, and is left out for a quiet socket under shunt, of which there may be
	 * many. */
	const struct census_process *process = holder->process;
	const bool is_plain =
		process->inspection.has_preload && !process->inspection.page.is_read && !is_past_counting(socket);
	enum fallback_reason why =
		is_plain && !process->has_linkage ? FALLBACK_NONE : cause_in_process(holder->process);
	read_facts(holder->process);
	if (holder->entry)
		why = holder->entry->is_peers ? FALLBACK_PEER_LEFT : holder->entry->why;
	else if (!why)
		why = cause_without_slot(holder, socket);
	/* A quiet connection has not looked at the switch since it changed. */
	if (why < DISABLED_SETTING &&
	    switch_covers(&holder->process->off_switch, port_of(&socket->local), port_of(&socket->peer)))
		return FALLBACK_SWITCHED_OFF;
	return why == FALLBACK_SWITCHED_OFF ? FALLBACK_NONE : why;
}

static const struct socket_holder *holder_of_peer(const struct census *census, const struct tcp_socket *peer)
{
	const struct socket_holder *holder = peer ? census_holder(census, peer->inode) : NULL;
	return holder && !holder->process->inspection.page.warning[0] ? holder : NULL;
}

void cause_explain(const struct census *census, const struct socket_holder *holder, struct row *row)
{
	const struct tcp_socket *socket = tcp_sockets_find(&census->tcp, row->inode);
	if (!socket)
		return;
	const enum fallback_reason why = cause_at_end(holder, socket);
	const struct tcp_socket *peer =
		cause_may_be_peer(why) || !why ? tcp_sockets_peer_of(&census->tcp, socket) : NULL;
	const struct socket_holder *other = holder_of_peer(census, peer);
	const enum fallback_reason peers = other ? cause_at_end(other, peer) : FALLBACK_NONE;
	if (why && peers == DISABLED_REMOTE)
		row_set_reason(row, OUTSIDE_NO_FOLDER, false);
	else if (peers == FALLBACK_SWITCHED_OFF || (why && peers && !cause_may_be_peer(peers)))
		row_set_reason(row, peers, true);
	else if (other && row->is_peers && row->why == FALLBACK_SWITCHED_OFF)
		row_set_reason(row, FALLBACK_NONE, false);
	else if (!holder->entry || (why != row->why && !(row->is_peers && why == FALLBACK_PEER_LEFT)))
		row_set_reason(row, why, false);
}

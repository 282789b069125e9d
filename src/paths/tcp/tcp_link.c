/* Opening, shutting down and closing a tcp link, and its readiness. tcp_link.h lists the other operations by file. */
#include "paths/tcp/tcp_link.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/pages.h"

void tcp_record_error(struct link *link, int error)
{
	if (error == -EPIPE) /* a reset that followed the peer's FIN: its stream is whole */
		link_end(link, ENDED_PEER);
	else if (error == -ECONNRESET)
		link_fail(link, error, "the peer reset the connection, or closed or died with data unread");
	else if (error)
		link_fail(link, error, "the network between the two ends failed");
}

static void tcp_shutdown(struct link *link)
{
	struct tcp_link *tcp = tcp_of(link);
	unsigned ended = link_ended(link);
	if (ended & ENDED_IN_ERROR) {
		/* Connecting to no address resets the peer at once, and wakes every sleeper on the socket. */
		const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
		if (sys(SYS_connect, link->fd, &nowhere, sizeof nowhere) != 0)
			sys(SYS_shutdown, link->fd, SHUT_RDWR);
	} else if (!(ended & ENDED_WRITING)) {
		sys(SYS_shutdown, link->fd, SHUT_RD);
	} else if (link_lock(link, &tcp->state->outbox.lock) == 0) {
		tcp_send_fin(tcp);
		shared_unlock(&tcp->state->outbox.lock);
	}
	tcp_wake_writers(tcp);
}

static unsigned tcp_ready(struct link *link, unsigned want, unsigned kernel_events)
{
	struct tcp_link *tcp = tcp_of(link);
	if (kernel_events == KERNEL_UNASKED)
		kernel_events = sys_poll_now(link->fd, want);
	if (!(link->lanes & LANE_BYTES)) /* deliver() finds the rest */
		return kernel_events;
	bool has_bytes = tcp_has_bytes(tcp, kernel_events);
	unsigned events = (kernel_events & (POLLOUT | POLLRDHUP)) | (has_bytes ? POLLIN : 0);
	/* The kernel would end every sleep with its hang-up, so a caller that wants no other event gets it early. */
	if (!(want & (POLLIN | POLLOUT)))
		events |= kernel_events & POLLHUP;
	return events | link_end_events(link, link_ended(link), has_bytes);
}

static void tcp_arm(struct link *link, unsigned want)
{
	_Atomic int *poller = &tcp_of(link)->state->inbox.poller;
	int known = 0;
	/* Seen by whoever takes the inbox's lock after the ready() that follows. */
	if ((want & POLLIN) && !atomic_compare_exchange_strong(poller, &known, process_id()) && known != process_id())
		*poller = SEVERAL_POLLERS;
}

static int tcp_sleep(struct link *link, unsigned event, size_t seen, uint64_t deadline)
{
	struct tcp_link *tcp = tcp_of(link);
	return event == POLLIN ? tcp_sleep_for_bytes(tcp, seen, deadline) : tcp_sleep_for_room(tcp, deadline);
}

static void tcp_close(struct link *link, bool reset)
{
	struct tcp_link *tcp = tcp_of(link);
	const struct tcp_inbox *inbox = &tcp->state->inbox;
	service_unwatch(&tcp->socket_watch);
	/* After a fork only the kernel knows which close is the last. */
	bool is_last = tcp->fork_count == process_fork_count();
	if (reset || (is_last && inbox->stream_end != inbox->stream_begin))
		sys_set_reset_on_close(link->fd, true);
	else if (is_last && !(link_ended(link) & ENDS_WRITES))
		tcp_send_close(tcp);
	sys_close(link->fd);
	munmap(tcp->state, sizeof *tcp->state);
	free(tcp);
}

static void socket_event(struct service_watch *watch, uint32_t events)
{
	struct tcp_link *tcp = container_of(watch, struct tcp_link, socket_watch);
	tcp_serve_records(tcp);
	if (events != EPOLLIN)
		tcp_wake_writers(tcp);
}

static const struct link_ops tcp_ops = {
	.write = tcp_write,
	.read = tcp_read,
	.shutdown = tcp_shutdown,
	.reserve = tcp_reserve,
	.commit = tcp_commit,
	.send_records = tcp_send_records,
	.flush = tcp_flush,
	.deliver = tcp_deliver,
	.serve = tcp_serve,
	.take_over = tcp_take_over,
	.ready = tcp_ready,
	.arm = tcp_arm,
	.sleep = tcp_sleep,
	.arrivals = tcp_arrivals,
	.close = tcp_close,
};

int tcp_link_open(const struct link *common, struct link **out)
{
	struct tcp_link *tcp = malloc(sizeof *tcp);
	struct tcp_state *state = tcp ? pages_map(sizeof *state, MAP_SHARED) : NULL;
	if (!state) {
		free(tcp);
		return -ENOMEM;
	}
	shared_lock_init(&state->outbox.lock);
	shared_lock_init(&state->inbox.lock);
	*tcp = (struct tcp_link){
		.link = *common,
		.state = state,
		.socket_watch.ready = socket_event,
		.fork_count = process_fork_count(),
	};
	tcp->link.ops = &tcp_ops;
	tcp->link.status = &state->status;
	tcp->link.source = (struct wait_source){ .fd = common->fd };
	*out = &tcp->link;
	return 0;
}

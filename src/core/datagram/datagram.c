/* datagram_kind: opening, connecting and closing a datagram socket, and its readiness and statistics. */
#include "core/datagram/datagram.h"

#include <stdlib.h>

void datagram_ignore_change(void *owner)
{
	(void)owner; /* an ended ring is found at its next use */
}

void datagram_schedule_cleanup(struct datagram *datagram, uint64_t deadline)
{
	if (!service_timer_is_running(&datagram->timer) || deadline < datagram->cleanup_at)
		service_timer_start(&datagram->timer, datagram->cleanup_at = deadline);
}

static void run_cleanup(struct service_timer *timer)
{
	struct datagram *datagram = container_of(timer, struct datagram, timer);
	object_lock(&datagram->lock);
	destinations_expire(datagram);
	senders_free(&datagram->retired, true);
	object_unlock(&datagram->lock);
}

static void forget_peers(struct datagram *datagram, bool closing)
{
	destinations_free(datagram, closing);
	device_close_ports(datagram);
	senders_free(&datagram->senders, closing);
	senders_free(&datagram->retired, closing);
	datagram->sender_count = 0;
}

static int open_waiter(struct datagram *datagram)
{
	int error = waiter_open(&datagram->waiter);
	if (!error &&
	    (error = sys_epoll_ctl(datagram->waiter.epoll_fd, EPOLL_CTL_ADD, datagram->sock->handle.fd, EPOLLIN, 0)))
		waiter_close(&datagram->waiter);
	return error;
}

struct datagram *datagram_lock(struct sock *sock)
{
	struct datagram *datagram = sock->kind_state;
	object_lock(&datagram->lock);
	if (unlikely(datagram->epoch != process_epoch)) {
		forget_peers(datagram, false);
		datagram->epoch = process_epoch;
		datagram->has_next = false;
		open_waiter(datagram); /* with no waiter, the socket makes no rings and waits on UDP alone */
	}
	return datagram;
}

static int open_datagram(struct sock *sock)
{
	struct datagram *datagram = sock->kind_state = calloc(1, sizeof *datagram);
	if (!datagram)
		return -ENOMEM;
	datagram->sock = sock;
	datagram->epoch = process_epoch;
	datagram->timer.expired = run_cleanup;
	object_lock_init(&datagram->lock);
	list_init(&datagram->retired);
	list_init(&datagram->senders);
	for (size_t i = 0; i < PEER_BUCKETS; i++)
		list_init(&datagram->destinations[i]);
	return open_waiter(datagram);
}

static void close_datagram(struct sock *sock)
{
	struct datagram *datagram = sock->kind_state;
	if (datagram) {
		service_timer_stop(&datagram->timer);
		forget_peers(datagram, datagram->epoch == process_epoch);
		waiter_close(&datagram->waiter);
		object_lock_destroy(&datagram->lock);
	}
	free(datagram);
	sys_close(sock->handle.fd);
}

void datagram_bind_if_unbound(struct datagram *datagram)
{
	const union ip_address any_port = { .v6.sin6_family = (sa_family_t)datagram->sock->family };
	sys(SYS_bind, datagram->sock->handle.fd, &any_port, ip_address_size(&any_port));
}

/* connect only sets the destination: as in stock rsockets, datagrams from any source still arrive. */
static int connect_datagram(struct sock *sock, const struct sockaddr *address, socklen_t size)
{
	struct datagram *datagram = datagram_lock(sock);
	int error = datagram_set_peer(datagram, address, size);
	object_unlock(&datagram->lock);
	if (!error)
		datagram_bind_if_unbound(datagram);
	return error;
}

static int name_peer(struct sock *sock, struct sockaddr *address, socklen_t *size)
{
	struct datagram *datagram = datagram_lock(sock);
	union ip_address peer = datagram->peer;
	object_unlock(&datagram->lock);
	return peer.any.sa_family ? ip_address_copy_out(&peer, address, size) : -ENOTCONN;
}

static const char *path_of(struct sock *sock)
{
	struct datagram *datagram = datagram_lock(sock);
	const char *path = datagram->peer.any.sa_family ? datagram_peer_path(datagram) : NULL;
	object_unlock(&datagram->lock);
	return path;
}

/* Fills in the socket's one stats slot, which names its latest destination. */
static void describe(struct sock *sock)
{
	struct stats_description description;
	struct datagram *datagram = datagram_lock(sock);
	const char *path = datagram->peer.any.sa_family ? datagram_peer_path(datagram)
	                   : datagram->sender_count     ? path_name(PATH_SHM)
	                                                : "";
	if (strcmp(path, path_name(PATH_SHM)) == 0)
		stats_describe(&description, FACE_DATAGRAM, STATS_SHM, sock->handle.fd, "the peer is on this host");
	else if (strcmp(path, path_name(PATH_RDMA)) == 0)
		stats_describe(&description, FACE_DATAGRAM, STATS_RDMA, sock->handle.fd,
		               "both ends have an RDMA device");
	else
		stats_describe(&description, FACE_DATAGRAM, STATS_UDP, sock->handle.fd,
		               invite_has_room() ? "no peer has taken up a faster path"
		                                 : "this end reached its cap on ring memory (raise SHUNT_MEMORY)");
	description.peer = datagram->peer;
	object_unlock(&datagram->lock);
	stats_slot_open(&sock->stats_slot, &description);
}

/* Counts a datagram. The path in the stats slot is refreshed at doubling intervals, since it seldom changes after the
 * start. */
static void count(struct sock *sock, enum flow flow, size_t bytes)
{
	enum { LONGEST_GAP = 1 << 16 };
	uint64_t messages = stats_slot_is_open(&sock->stats_slot)
	                            ? stats_slot_flow(&sock->stats_slot, flow)->messages % LONGEST_GAP
	                            : 0;
	if ((messages & (messages - 1)) == 0)
		describe(sock);
	stats_slot_count(&sock->stats_slot, flow, bytes);
}

static ssize_t transfer(struct sock *sock, struct iov_cursor *cursor, struct msghdr *message, unsigned event, int flags)
{
	ssize_t result;
	pthread_cleanup_push(handle_release_on_cancel, &sock->handle);
	result = event == POLLOUT ? datagram_send(sock, cursor, message, flags)
	                          : datagram_receive(sock, cursor, message, flags);
	if (result >= 0 && !(flags & MSG_PEEK))
		count(sock, flow_of_event(event), (size_t)result);
	pthread_cleanup_pop(true);
	return result;
}

static struct wait_source source_of(struct sock *sock)
{
	struct datagram *datagram = datagram_lock(sock);
	struct wait_source source = { waiter_is_open(&datagram->waiter) ? datagram->waiter.epoll_fd : sock->handle.fd,
		                      EPOLLIN };
	object_unlock(&datagram->lock);
	return source;
}

static unsigned ready(struct sock *sock, unsigned want, unsigned kernel_events)
{
	(void)kernel_events;
	struct datagram *datagram = datagram_lock(sock);
	bool had_next = datagram->has_next, has_next = (want & POLLIN) && datagram_has_next(datagram);
	object_unlock(&datagram->lock);
	if (has_next && !had_next) /* the datagram was read ahead, so the wait source no longer shows it */
		sock_changed(sock);
	return has_next ? POLLIN | POLLOUT : POLLOUT;
}

static void arm(struct sock *sock, unsigned want)
{
	struct datagram *datagram = datagram_lock(sock);
	if (want & POLLIN)
		senders_arm(datagram);
	object_unlock(&datagram->lock);
}

static bool arrivals(struct sock *sock, uint64_t *count)
{
	struct datagram *datagram = datagram_lock(sock);
	*count = datagram->received;
	object_unlock(&datagram->lock);
	return true;
}

const struct sock_kind datagram_kind = {
	.type = SOCK_DGRAM,
	.protocol = IPPROTO_UDP,
	.face = FACE_DATAGRAM,
	.bind_fixes_options = true,
	.open = open_datagram,
	.close = close_datagram,
	.connect = connect_datagram,
	.name_peer = name_peer,
	.path = path_of,
	.transfer = transfer,
	.source = source_of,
	.ready = ready,
	.arm = arm,
	.arrivals = arrivals,
};

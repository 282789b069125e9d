#include "setup/listener.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd_passing.h"
#include "base/own_fd.h"
#include "base/pages.h"
#include "paths/shm/ring_budget.h"
#include "setup/accept_handoff.h"

/* The kernel holds a few hundred connections in the socket pair, and limits a user's descriptors in flight. Connections
 * beyond either limit wait in `held`. No event tells when the second limit has eased, so a timer retries. */
enum { RETRY_MS = 20 };

struct held {
	struct list in_listener;
	struct arrival arrival;
};

/* In memory that forked children share. */
struct common {
	atomic_bool is_shared;
	_Atomic uint64_t waiting_rings; /* budget charges of rings agreed but not yet accepted */
};

struct listener {
	struct acceptor acceptor;
	int take_fd, give_fd;
	int backlog;
	struct list held;
	int held_count;
	struct service_watch room;
	struct service_timer retry;
	_Atomic uint32_t epoch;
	bool closed;
	struct common *common;
	uint64_t set_aside; /* of this process's ring budget, for waiting_rings as last seen */
};

/* A client may fill its ring before it is accepted, so the ring counts against the ring budget meanwhile. */
static void count_waiting(struct listener *listener, const struct arrival *arrival, bool waits)
{
	struct segment_shape shape = agreement_shape(&arrival->agreement);
	uint64_t charge =
		choice_best(&arrival->agreement.choice) == PATH_SHM ? ring_budget_charge(segment_size(&shape)) : 0;
	control_lock();
	listener->common->waiting_rings += waits ? charge : 0 - charge;
	ring_budget_reserve(&listener->set_aside, listener->common->waiting_rings);
	control_unlock();
}

static int give(struct listener *listener, const struct arrival *arrival)
{
	ssize_t sent = send_with_fds(listener->give_fd, arrival, sizeof *arrival,
	                             (const int[PASSED_FDS_MAX]){ arrival->fd, arrival->memory_fd });
	return sent < 0 ? (int)sent : 0;
}

static bool is_transient(int error)
{
	return error == -EAGAIN || error == -ETOOMANYREFS || error == -ENOBUFS || error == -ENOMEM;
}

static void wait_for_room(struct listener *listener, int error)
{
	if (error != -EAGAIN || service_watch(&listener->room, listener->give_fd, EPOLLOUT | EPOLLONESHOT) != 0)
		service_timer_start(&listener->retry, deadline_after(RETRY_MS * MILLISECOND));
}

static void drop_held(struct listener *listener, struct held *held)
{
	if (listener->epoch == process_epoch) {
		own_fd_close(&held->arrival.fd);
		own_fd_close(&held->arrival.memory_fd);
	}
	list_remove(&held->in_listener);
	listener->held_count--;
	free(held);
}

/* In a forked child, forgets the held connections: the parent passes those on. */
static void adopt(struct listener *listener)
{
	if (listener->epoch != process_epoch)
		list_for_each(node, &listener->held)
			drop_held(listener, container_of(node, struct held, in_listener));
	listener->epoch = process_epoch;
}

/* A closed listener lingers until it has passed on what it began, since another process may still be accepting. */
static void free_if_done(struct listener *listener)
{
	if (!listener->closed || listener->held_count > 0 || !acceptor_is_idle(&listener->acceptor))
		return;
	service_unwatch(&listener->room);
	service_timer_stop(&listener->retry);
	sys_close(listener->give_fd);
	ring_budget_reserve(&listener->set_aside, 0);
	if (listener->common)
		munmap(listener->common, sizeof *listener->common);
	free(listener);
}

static void pass_on_held(struct listener *listener)
{
	adopt(listener);
	list_for_each(node, &listener->held) {
		struct held *held = container_of(node, struct held, in_listener);
		int error = give(listener, &held->arrival);
		if (is_transient(error)) {
			wait_for_room(listener, error);
			break;
		}
		if (error)
			count_waiting(listener, &held->arrival, false);
		drop_held(listener, held);
	}
	if (!listener->closed && listener->held_count < listener->backlog)
		acceptor_start(&listener->acceptor);
	free_if_done(listener);
}

static void queue_has_room(struct service_watch *watch, uint32_t events)
{
	(void)events;
	pass_on_held(container_of(watch, struct listener, room));
}

static void time_to_retry(struct service_timer *timer)
{
	pass_on_held(container_of(timer, struct listener, retry));
}

static bool hold(struct listener *listener, struct arrival *arrival)
{
	struct held *held = malloc(sizeof *held);
	if (!held)
		return false;
	held->arrival = *arrival;
	arrival->fd = arrival->memory_fd = -1;
	list_append(&listener->held, &held->in_listener);
	if (++listener->held_count >= listener->backlog)
		acceptor_stop(&listener->acceptor);
	return true;
}

static bool enqueue(struct listener *listener, struct arrival *arrival)
{
	sys_set_reset_on_close(arrival->fd, true); /* until it is accepted */
	if (arrival->rdma && (arrival->memory_fd = accept_handoff_put(arrival->rdma, &arrival->handoff_id)) < 0)
		return false;
	arrival->rdma = NULL;
	if (listener->held_count > 0)
		return hold(listener, arrival);
	int error = give(listener, arrival);
	if (!is_transient(error))
		return error == 0;
	wait_for_room(listener, error);
	return hold(listener, arrival);
}

static bool arrived(struct acceptor *acceptor, struct arrival *arrival)
{
	struct listener *listener = container_of(acceptor, struct listener, acceptor);
	count_waiting(listener, arrival, true); /* first, since another process may accept it at once */
	bool is_queued = enqueue(listener, arrival);
	if (!is_queued)
		count_waiting(listener, arrival, false);
	return is_queued;
}

static void acceptor_idle(struct acceptor *acceptor)
{
	free_if_done(container_of(acceptor, struct listener, acceptor));
}

void listener_update(struct listener *listener, int backlog, const struct listener_terms *listener_terms)
{
	listener->backlog = backlog < 0 || backlog > SOMAXCONN ? SOMAXCONN : backlog + 1;
	listener->acceptor.listener_terms = *listener_terms;
}

int listener_open(int fd, int backlog, const struct listener_terms *listener_terms, struct listener **out)
{
	int pair[2] = { -1, -1 };
	struct listener *listener = calloc(1, sizeof *listener);
	int error = listener ? sys(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) : -ENOMEM;
	if (error) {
		free(listener);
		return error;
	}
	listener->common = pages_map(sizeof *listener->common, MAP_SHARED);
	listener->acceptor = (struct acceptor){ .fd = fd,
		                                .arrived = arrived,
		                                .idle = acceptor_idle,
		                                .is_shared = listener->common ? &listener->common->is_shared : NULL };
	listener->take_fd = own_fd_inherited(pair[0]);
	listener->give_fd = own_fd_inherited(pair[1]);
	listener->room.ready = queue_has_room;
	listener->retry.expired = time_to_retry;
	listener->epoch = process_epoch;
	list_init(&listener->held);
	listener_update(listener, backlog, listener_terms);
	/* The program's backlog is for finished connections. Hellos get all the room that the kernel allows. */
	error = listener->common ? sys(SYS_listen, fd, INT_MAX) : -ENOMEM;
	if (!error && (error = acceptor_start(&listener->acceptor)) != 0)
		sys(SYS_shutdown, fd, SHUT_RD);
	if (error) {
		listener_close(listener);
		return error;
	}
	sys_set_nonblocking(fd, true);
	acceptor_listen_for_stock(&listener->acceptor);
	*out = listener;
	return 0;
}

void listener_shutdown(struct listener *listener)
{
	struct arrival arrival;
	int fds[PASSED_FDS_MAX];
	acceptor_close(&listener->acceptor);
	sys(SYS_shutdown, listener->acceptor.fd, SHUT_RD);
	sys(SYS_shutdown, listener->take_fd, SHUT_RDWR);
	while (receive_with_fds(listener->take_fd, &arrival, sizeof arrival, fds) > 0) {
		sys_close(fds[0]);
		sys_close(fds[1]);
		count_waiting(listener, &arrival, false);
	}
}

void listener_close(struct listener *listener)
{
	acceptor_close(&listener->acceptor);
	sys_close(listener->take_fd);
	listener->closed = true;
	pass_on_held(listener);
}

int listener_queue(struct listener *listener)
{
	/* By a timer, since the caller may hold a lock that ranks below the control lock. */
	if (unlikely(listener->epoch != process_epoch) && !service_timer_is_running(&listener->retry)) {
		listener->common->is_shared = true;
		service_timer_start(&listener->retry, 0);
	}
	return listener->take_fd;
}

/* Checks that two descriptor numbers are free. Receiving without them would destroy the connection, where accept leaves
 * it waiting. */
static int check_free_numbers(int any_fd)
{
	int first = sys(SYS_fcntl, any_fd, F_DUPFD_CLOEXEC, 0);
	int second = first < 0 ? first : sys(SYS_fcntl, any_fd, F_DUPFD_CLOEXEC, 0);
	sys_close(first);
	sys_close(second);
	return second < 0 ? second : 0;
}

static int claim_link(uint64_t handoff_id, struct handshake *handshake)
{
	control_lock();
	handshake->rdma = accept_handoff_claim(handoff_id);
	control_unlock();
	if (!handshake->rdma)
		log_line(LOG_WARN,
		         "a connection over RDMA came to the process that listened, and a forked one cannot accept it");
	return handshake->rdma ? 0 : -ECONNABORTED;
}

static int unpack(const struct arrival *arrival, const int fds[PASSED_FDS_MAX], struct handshake *out)
{
	struct segment_shape shape = agreement_shape(&arrival->agreement);
	struct handshake handshake = { .agreement = arrival->agreement, .fd = fds[0], .unix_fd = -1 };
	int error = fds[0] < 0 ? -EMFILE : 0;
	if (!error && choice_best(&arrival->agreement.choice) == PATH_SHM)
		error = fds[1] < 0 ? -EMFILE : segment_map_agreed(fds[1], &shape, &handshake.segment);
	if (!error && choice_best(&arrival->agreement.choice) == PATH_RDMA)
		error = fds[1] < 0 ? -EMFILE : claim_link(arrival->handoff_id, &handshake);
	sys_close(fds[1]);
	if (error) {
		sys_close(fds[0]);
		return error;
	}
	sys_set_reset_on_close(handshake.fd, false);
	*out = handshake;
	return 0;
}

int listener_take(struct listener *listener, struct handshake *out, char owner_data[ACCEPTOR_OWNER_DATA_SIZE])
{
	int queue = listener_queue(listener), error;
	do {
		struct arrival arrival = { 0 };
		int fds[PASSED_FDS_MAX];
		if (!sys_poll_now(queue, POLLIN))
			return -EAGAIN;
		if ((error = check_free_numbers(queue)) != 0)
			return error;
		ssize_t got = receive_with_fds(queue, &arrival, sizeof arrival, fds);
		if (got <= 0)
			return got == 0 ? -EINVAL : (int)got;
		memcpy(owner_data, arrival.owner_data, ACCEPTOR_OWNER_DATA_SIZE);
		error = unpack(&arrival, fds, out);
		count_waiting(listener, &arrival, false);
	} while (error == -EPROTO); /* one client's damaged memory is no error of the listener's */
	return error;
}

/* Decides which thread polls which connection, and when.
 *
 * A cold connection is armed: any arrival signals the epoll set links_fd, and the first thread to check that set
 * handles it. The service thread watches the set. A hot connection is checked by each of the program's polls, and is
 * armed only for urgent records, which are those that must not wait for the program. So a poll costs in proportion to
 * the active connections, and messages between polling programs make no system call. Work that a poll leaves undone on
 * a hot connection is finished by a timer tick on the service thread.
 *
 * Where arrivals signal a link whether or not it is armed (TCP), or the program sleeps on links_fd itself, the service
 * thread would wake for every message and find it already taken. After a few such needless wakes it stops watching
 * links_fd, and each tick then checks that the program is still polling. */
#include <sys/eventfd.h>

#include "base/own_fd.h"
#include "core/endpoint/endpoint.h"

enum { EVENT_BATCH = 64, DRAIN_ROUNDS = 8, POLLS_PER_SWEEP = 32, NEEDLESS_WAKES_MAX = 4, PAUSE_BACKOFF_MAX = 3 };
#define TICK MILLISECOND
/* A program that has not polled for this long may be doing something else. */
#define POLLING_GAP_MAX (100 * MICROSECOND)
/* How long an idle connection stays hot while others are hot too. Each poll of a kernel socket is a system call. */
#define TIMEOUT_IN_MEMORY MILLISECOND
#define TIMEOUT_IN_KERNEL (50 * MICROSECOND)

static bool is_hot(const shunt_connection *connection)
{
	return list_linked(&connection->in_hot);
}

static bool is_linked(const shunt_connection *connection)
{
	return connection->link && connection->state != CONNECTION_ENDED;
}

bool progress_start_tick(shunt_endpoint *endpoint)
{
	return service_timer_is_running(&endpoint->tick) ||
	       service_timer_start(&endpoint->tick, deadline_after(TICK)) == 0;
}

void progress_make_hot(shunt_connection *connection)
{
	if (is_hot(connection) || !is_linked(connection))
		return;
	list_append(&connection->endpoint->hot, &connection->in_hot);
	connection->endpoint->hot_count++;
	connection->active = true;
}

static void drop_from_hot(shunt_connection *connection)
{
	connection->endpoint->hot_count -= is_hot(connection);
	list_remove(&connection->in_hot);
}

/* Arms the link and receives until nothing is left. If records keep coming for DRAIN_ROUNDS, the connection is left hot
 * for the next tick. */
static void arm_and_drain(shunt_connection *connection, unsigned want)
{
	stats_slot_count_sleep(&connection->stats_slot, FLOW_RECEIVED);
	connection->busy |= connection->lease.is_given; /* to announce its end */
	connection->lease.is_given = false;
	for (int round = 0; round < DRAIN_ROUNDS && is_linked(connection); round++) {
		bool armed_for_room = want == POLLIN && connection->lacks_room;
		connection->link->ops->arm(connection->link, armed_for_room ? want | POLLOUT : want);
		connection->undrained = false;
		if (!connection_progress(connection, INT_MAX) &&
		    (want != POLLIN || armed_for_room || !connection->lacks_room))
			return;
	}
	connection->undrained = true;
	progress_make_hot(connection);
	progress_start_tick(connection->endpoint);
}

static void make_cold(shunt_connection *connection)
{
	drop_from_hot(connection);
	arm_and_drain(connection, POLLIN);
}

void progress_schedule(shunt_connection *connection)
{
	if (is_hot(connection) && (connection->busy || connection->undrained))
		progress_start_tick(connection->endpoint);
	else if (!is_hot(connection) && (connection->lacks_room || connection->undrained))
		make_cold(connection);
}

/* The result of a leased access is not urgent, so only a cold connection is woken by it. */
static bool needs_waking_for_results(const shunt_connection *connection)
{
	return connection->lease.was_ever_held && (connection->waiters > 0 || connection->abandoned);
}

static void refresh(shunt_connection *connection, bool program_polls)
{
	if ((program_polls || connection->lease.is_given) && !endpoint_is_watched(connection->endpoint) &&
	    !needs_waking_for_results(connection)) {
		progress_make_hot(connection);
		if (connection->lease.is_given) /* the tick takes whatever this leaves */
			connection_progress(connection, INT_MAX);
		else
			arm_and_drain(connection, POLLPRI);
		progress_schedule(connection);
	} else {
		make_cold(connection);
	}
}

void progress_count_socket_poll(shunt_connection *connection, bool had_records)
{
	connection->endpoint->polled_socket_at = connection->polled_socket_at = clock_now();
	connection->endpoint->socket_had_records |= had_records;
	connection->batch.posts = 0;
}

static bool program_polls_sockets(const shunt_endpoint *endpoint)
{
	return clock_now() - endpoint->polled_socket_at < POLLING_GAP_MAX;
}

static void count_needless_wake(shunt_endpoint *endpoint, bool was_polling)
{
	/* One-sided traffic may be for a program that stops polling to watch its memory, and a pause would hold that up
	 * for a tick. So it allows a pause only while the program polls sockets, and less often after each that failed.
	 */
	bool may_pause = !endpoint->served_lately || was_polling;
	unsigned wakes_max = (unsigned)NEEDLESS_WAKES_MAX
	                     << (endpoint->served_lately ? 4 * endpoint->pause_backoff : 0);
	endpoint->needless_wakes = may_pause ? endpoint->needless_wakes + 1 : 0;
	endpoint->served_lately = false;
	if (endpoint->needless_wakes >= wakes_max && !endpoint->watch_paused) {
		endpoint->watch_paused = true;
		service_unwatch(&endpoint->watch);
		progress_start_tick(endpoint);
	}
}

static void resume_watch(shunt_endpoint *endpoint)
{
	if (endpoint->watch_paused && service_watch(&endpoint->watch, endpoint->links_fd, EPOLLIN) != 0)
		progress_start_tick(endpoint);
	else
		endpoint->watch_paused = false;
}

void progress_take_signalled(shunt_endpoint *endpoint, bool by_program)
{
	struct epoll_event events[EVENT_BATCH];
	bool was_polling = endpoint->polled_socket_at && program_polls_sockets(endpoint);
	int count = sys_epoll_take(endpoint->links_fd, events, EVENT_BATCH);
	endpoint->polled_every_link |= !thread_is_service;
	for (int i = 0; i < count; i++) {
		shunt_connection *connection = events[i].data.ptr;
		if (!is_linked(connection))
			continue;
		connection->link->ops->ready(connection->link, 0, events[i].events);
		refresh(connection, by_program);
	}
	if (count > 0 && (by_program || endpoint->sleepers > 0))
		count_needless_wake(endpoint, was_polling);
	else if (count > 0)
		endpoint->needless_wakes = 0;
}

static bool program_has_polled(shunt_endpoint *endpoint)
{
	bool has_polled = endpoint->has_polled;
	endpoint->has_polled = false;
	return has_polled && !endpoint->stays_armed;
}

static void links_signalled(struct service_watch *watch, uint32_t events)
{
	(void)events;
	shunt_endpoint *endpoint = container_of(watch, shunt_endpoint, watch);
	endpoint_enter_unbiased(endpoint);
	progress_take_signalled(endpoint, program_has_polled(endpoint));
	endpoint_leave_as_service(endpoint);
}

/* Calls `action` once for each hot connection, even if the action moves that connection to the end of the list. */
static void for_each_hot(shunt_endpoint *endpoint, void (*action)(shunt_connection *connection, uint64_t argument),
                         uint64_t argument)
{
	struct list *node = endpoint->hot.next;
	for (size_t left = endpoint->hot_count; left > 0 && node != &endpoint->hot; left--) {
		shunt_connection *connection = container_of(node, shunt_connection, in_hot);
		node = node->next;
		action(connection, argument);
	}
}

static void finish_leftovers(shunt_connection *connection, uint64_t program_polls)
{
	if (connection->lease.is_given && lease_review(&connection->lease)) {
		progress_start_tick(connection->endpoint);
	} else if (connection->lease.is_given) {
		connection->lease.is_given = false;
		connection->busy = true;
	}
	if (!connection->busy && !connection->undrained)
		return;
	/* A program that is polling this link does the work itself, and would otherwise wait for the lock meanwhile. */
	if (connection->link->path == PATH_TCP && clock_now() - connection->polled_socket_at < POLLING_GAP_MAX)
		progress_start_tick(connection->endpoint);
	else
		refresh(connection, program_polls);
}

/* The watch stays paused for as long as the program keeps polling sockets that bring it records, and neglects no
 * link. A SHUNT_WAIT polls only its own link, and progress_poll passes over cold ones while events are queued. */
static void review_pause(shunt_endpoint *endpoint)
{
	bool is_polling = endpoint->socket_had_records && program_polls_sockets(endpoint) &&
	                  (endpoint->polled_every_link || endpoint->linked_count == 1);
	endpoint->socket_had_records = endpoint->polled_every_link = false;
	if (!endpoint->watch_paused)
		return;
	if (is_polling) {
		endpoint->pause_backoff -= endpoint->pause_backoff > 0;
		progress_start_tick(endpoint);
		return;
	}
	if (endpoint->served_lately) {
		endpoint->pause_backoff += endpoint->pause_backoff < PAUSE_BACKOFF_MAX;
		endpoint->needless_wakes = 0;
	}
	resume_watch(endpoint);
}

static void tick(struct service_timer *timer)
{
	shunt_endpoint *endpoint = container_of(timer, shunt_endpoint, tick);
	endpoint_enter_unbiased(endpoint);
	review_pause(endpoint);
	for_each_hot(endpoint, finish_leftovers, program_has_polled(endpoint));
	endpoint_leave_as_service(endpoint);
}

static void make_cold_if_idle(shunt_connection *connection, uint64_t now)
{
	uint64_t timeout = connection->link->source.doorbell_events ? TIMEOUT_IN_MEMORY : TIMEOUT_IN_KERNEL;
	if (connection->active)
		connection->idle_since = now;
	else if (now - connection->idle_since > timeout && connection->endpoint->hot_count > 1)
		make_cold(connection);
	connection->active = false;
}

void progress_poll(shunt_endpoint *endpoint)
{
	endpoint->polled_every_link |= endpoint->hot_count == endpoint->linked_count;
	list_for_each(node, &endpoint->hot) {
		shunt_connection *connection = container_of(node, shunt_connection, in_hot);
		if (connection_progress(connection, 1) && unlikely(connection->busy || connection->undrained))
			progress_schedule(connection);
	}
	if (unlikely(endpoint->hot_count > 1) &&
	    (endpoint->poll_count % POLLS_PER_SWEEP == 0 || endpoint->hot_count > POLLS_PER_SWEEP))
		for_each_hot(endpoint, make_cold_if_idle, clock_now());
	if (unlikely(endpoint->program_fd >= 0 ||
	             (endpoint->watch_paused && endpoint->hot_count < endpoint->linked_count)) &&
	    list_empty(&endpoint->queue))
		progress_take_signalled(endpoint, true);
}

static void make_cold_always(shunt_connection *connection, uint64_t unused)
{
	(void)unused;
	make_cold(connection);
}

void progress_arm_all(shunt_endpoint *endpoint)
{
	uint64_t count;
	for_each_hot(endpoint, make_cold_always, 0);
	if (endpoint->signalled && list_empty(&endpoint->queue) && endpoint->hot_count == 0) {
		sys(SYS_read, endpoint->signal_fd, &count, sizeof count);
		endpoint->signalled = false;
	}
}

void progress_resume_watch(shunt_endpoint *endpoint)
{
	endpoint->needless_wakes = 0;
	resume_watch(endpoint);
}

void progress_hand_over(shunt_connection *connection)
{
	progress_resume_watch(connection->endpoint);
	make_cold(connection);
}

/* A hot connection is not armed for messages, so a sleeping thread must be woken to poll it. */
void progress_signal(shunt_endpoint *endpoint)
{
	const uint64_t one = 1;
	if (!endpoint->signalled && (!list_empty(&endpoint->queue) || endpoint->hot_count > 0))
		endpoint->signalled = sys(SYS_write, endpoint->signal_fd, &one, sizeof one) > 0;
}

int progress_add(shunt_connection *connection)
{
	struct wait_source source = connection->link->source;
	uint32_t events = (source.doorbell_events ? source.doorbell_events : EPOLLIN | EPOLLOUT) | EPOLLRDHUP | EPOLLET;
	connection->endpoint->linked_count++;
	return sys_epoll_ctl(connection->endpoint->links_fd, EPOLL_CTL_ADD, source.fd, events, (uintptr_t)connection);
}

void progress_remove(shunt_connection *connection)
{
	drop_from_hot(connection);
	connection->endpoint->linked_count--;
	sys_epoll_ctl(connection->endpoint->links_fd, EPOLL_CTL_DEL, connection->link->source.fd, 0, 0);
}

int progress_open(shunt_endpoint *endpoint)
{
	endpoint->watch.ready = links_signalled;
	endpoint->tick.expired = tick;
	if ((endpoint->links_fd = own_fd_private(sys(SYS_epoll_create1, EPOLL_CLOEXEC))) < 0)
		return endpoint->links_fd;
	if ((endpoint->signal_fd = own_fd_private(sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK))) < 0)
		return endpoint->signal_fd;
	return service_watch(&endpoint->watch, endpoint->links_fd, EPOLLIN);
}

void progress_close(shunt_endpoint *endpoint)
{
	service_unwatch(&endpoint->watch);
	service_timer_stop(&endpoint->tick);
	sys_close(endpoint->program_fd);
	own_fd_close(&endpoint->signal_fd);
	own_fd_close(&endpoint->links_fd);
}

/* The descriptor keeps a low number, unlike our private ones, since programs pass it to select. */
static int open_program_fd(const shunt_endpoint *endpoint)
{
	int fd = sys(SYS_epoll_create1, EPOLL_CLOEXEC);
	int error = fd < 0 ? fd : sys_epoll_ctl(fd, EPOLL_CTL_ADD, endpoint->links_fd, EPOLLIN, 0);
	if (!error)
		error = sys_epoll_ctl(fd, EPOLL_CTL_ADD, endpoint->signal_fd, EPOLLIN, 0);
	if (error)
		sys_close(fd);
	return error ? error : fd;
}

int shunt_descriptor(shunt_endpoint *endpoint)
{
	int result = endpoint ? endpoint_enter_unbiased(endpoint) : -EINVAL;
	if (result)
		return result;
	if (endpoint->program_fd < 0)
		endpoint->program_fd = open_program_fd(endpoint);
	result = endpoint->program_fd;
	endpoint_leave(endpoint);
	return result;
}

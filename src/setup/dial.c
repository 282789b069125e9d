#include "setup/dialing.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"
#include "setup/rendezvous.h"

static const struct terms *own_terms(const struct dial *dial)
{
	return &dial->handshake.agreement.terms[SIDE_DIALER];
}

static int send_hello(struct dial *dial, enum hello_step step)
{
	struct hello hello = hello_make(step, own_terms(dial), &dial->handshake.agreement.choice);
	if (step == HELLO_ASK)
		hello.invitation = dial->invitation;
	return hello_send(dial->handshake.fd, &hello, 0, dial->reason);
}

static int receive_hello(struct dial *dial, enum hello_step step)
{
	int error = hello_receive(dial->handshake.fd, &dial->inbox, step, own_terms(dial)->service, dial->reason);
	if (!error)
		choice_merge(&dial->handshake.agreement.choice, &dial->inbox.hello.choice);
	return error;
}

static enum obstacle share_memory(struct dial *dial)
{
	int unix_fd = dial->handshake.unix_fd = rendezvous_reach(&dial->invitation);
	if (unix_fd < 0)
		return unix_fd == -ECONNREFUSED || unix_fd == -EAGAIN ? OBSTACLE_OUT_OF_REACH : OBSTACLE_NO_RESOURCES;
	struct segment_shape shape = agreement_shape(&dial->handshake.agreement);
	int memory_fd = segment_create(&shape);
	int error = memory_fd < 0 ? memory_fd : segment_map(memory_fd, &shape, &dial->handshake.segment);
	if (!error)
		error = rendezvous_hand_over(unix_fd, &dial->invitation, memory_fd);
	sys_close(memory_fd);
	dial->handshake.agreement.peer = rendezvous_peer(unix_fd);
	return obstacle_of_shm_error(error);
}

static int await_verdict(struct dial *dial);

int dial_report(struct dial *dial, enum obstacle obstacle)
{
	choice_block(&dial->handshake.agreement.choice, dial->tried, obstacle, SIDE_DIALER);
	dial->next_step = await_verdict;
	int error = send_hello(dial, HELLO_TRIED);
	return error ? error : -EAGAIN;
}

static int await_nothing(struct dial *dial)
{
	int error = receive_hello(dial, HELLO_VERDICT);
	return error ? error : explain(dial->reason, -EPROTO, "the peer's hello went on out of turn");
}

static int follow_choice(struct dial *dial)
{
	const struct choice *choice = &dial->handshake.agreement.choice;
	enum path best = choice_best(choice);
	if (best == PATH_COUNT)
		return choice_refuse(choice, SIDE_DIALER, dial->reason);
	if (best == dial->tried || best == PATH_TCP)
		return 0;
	dial->tried = best;
	if (best == PATH_SHM)
		return dial_report(dial, share_memory(dial));
	dial->next_step = await_nothing;
	service_timer_start(&dial->timer, deadline_after(RDMA_LONG_TIMEOUT + DIAL_HELLO_SECONDS * SECOND));
	int error = dial_rdma_try_offer(dial, &dial->inbox.hello);
	return error ? dial_report(dial, obstacle_of_rdma_error(error)) : -EAGAIN;
}

static int await_verdict(struct dial *dial)
{
	int error = receive_hello(dial, HELLO_VERDICT);
	uint8_t listeners_obstacle = dial->inbox.hello.choice.obstacle[PATH_RDMA];
	if (!error && (listeners_obstacle & OBSTACLE_AT_LISTENER)) /* the listener knows why it rejected us */
		dial->handshake.agreement.choice.obstacle[PATH_RDMA] = listeners_obstacle;
	return error ? error : follow_choice(dial);
}

static int await_offer(struct dial *dial)
{
	int error = receive_hello(dial, HELLO_OFFER);
	if (error)
		return error;
	dial_rdma_rule_out_direct(dial);
	dial->handshake.agreement.terms[SIDE_LISTENER] = hello_terms(&dial->inbox.hello);
	return follow_choice(dial);
}

static int await_connection(struct dial *dial)
{
	int fd = dial->handshake.fd;
	if (!sys_poll_now(fd, POLLOUT))
		return -EAGAIN;
	int error = sys_take_socket_error(fd);
	if (!error)
		error = service_watch(&dial->watch, fd, EPOLLIN);
	if (!error)
		error = service_timer_start(&dial->timer, deadline_after(DIAL_HELLO_SECONDS * SECOND));
	if (error)
		return explain(dial->reason, error, "cannot connect: %s", error_text(error));
	dial->next_step = await_offer;
	error = send_hello(dial, HELLO_ASK);
	return error ? error : -EAGAIN;
}

static void stop(struct dial *dial)
{
	/* In a forked child nothing is watched, and the socket file in SHUNT_DIR is still the parent's concern. */
	if (dial->next_step != await_connection && service_is_watching(&dial->watch))
		rendezvous_remove_file(&dial->invitation);
	service_unwatch(&dial->watch);
	service_timer_stop(&dial->timer);
	service_timer_stop(&dial->rdma_timer);
}

static void disconnect(int fd)
{
	const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
	sys(SYS_connect, fd, &nowhere, sizeof nowhere);
	sys_take_socket_error(fd);
}

void dial_drop_tcp(struct dial *dial)
{
	service_unwatch(&dial->watch);
	service_timer_stop(&dial->timer);
	disconnect(dial->handshake.fd);
}

void dial_finish(struct dial *dial, int error)
{
	char peer[ADDRESS_TEXT_MAX];
	stop(dial);
	if (error) {
		log_line(LOG_WARN, "no connection to %s: %s", address_text(&dial->to.any, peer), dial->reason);
		disconnect(dial->handshake.fd);
		handshake_discard(&dial->handshake);
	}
	dial->done(dial->owner, error ? NULL : &dial->handshake, error, dial->reason);
	own_fd_close(&dial->handshake.unix_fd);
	free(dial);
}

static void take_result(struct dial *dial, int result)
{
	if (result != 0 && result != -EAGAIN)
		result = dial_rdma_after_tcp_failure(dial, result);
	if (result != -EAGAIN)
		dial_finish(dial, result);
}

static void socket_ready(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct dial *dial = container_of(watch, struct dial, watch);
	take_result(dial, dial->next_step(dial));
}

static void timed_out(struct service_timer *timer)
{
	struct dial *dial = container_of(timer, struct dial, timer);
	take_result(dial,
	            explain(dial->reason, -ETIMEDOUT, "the peer did not finish the hello in %d s: it may not be shunt",
	                    DIAL_HELLO_SECONDS));
}

static int begin_connecting(struct dial *dial, const struct sockaddr *address, socklen_t address_size)
{
	int fd = dial->handshake.fd;
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	sys_set_nonblocking(fd, true);
	int error = sys(SYS_connect, fd, address, address_size);
	sys_set_nonblocking(fd, false);
	if (error && error != -EINPROGRESS)
		return error;
	dial->to = ip_address_from(address, address_size);
	error = service_watch(&dial->watch, fd, EPOLLOUT);
	if (error)
		disconnect(fd);
	else
		dial_rdma_prepare(dial);
	return error;
}

int dial_start(int fd, const struct sockaddr *address, socklen_t address_size, const struct terms *terms,
               dial_done *done, void *owner, struct dial **out, char reason[REASON_MAX])
{
	struct dial *dial = malloc(sizeof *dial);
	if (!dial)
		return explain(reason, -ENOMEM, "cannot connect: out of memory");
	*dial = (struct dial){
		.watch.ready = socket_ready,
		.timer.expired = timed_out,
		.next_step = await_connection,
		.handshake = { .fd = fd,
		               .unix_fd = -1,
		               .agreement = { SIDE_DIALER,
		                              choice_begin(terms->paths, SIDE_DIALER),
		                              { *terms },
		                              { 0 },
		                              false } },
		.tried = PATH_COUNT,
		.from = ip_address_of_socket(fd),
		.done = done,
		.owner = owner,
	};
	if (sys_random(&dial->invitation, sizeof dial->invitation) != 0)
		for (enum path path = 0; path < PATH_TCP; path++)
			choice_block(&dial->handshake.agreement.choice, path, OBSTACLE_NO_RESOURCES, SIDE_DIALER);
	int error = begin_connecting(dial, address, address_size);
	if (error) {
		free(dial);
		return explain(reason, error, "cannot connect: %s", error_text(error));
	}
	*out = dial;
	return 0;
}

void dial_cancel(struct dial *dial)
{
	if (service_is_watching(&dial->watch)) /* else fork has closed it */
		own_fd_close(&dial->handshake.unix_fd);
	stop(dial);
	handshake_discard(&dial->handshake);
	free(dial);
}

static void aborted(struct service_timer *timer)
{
	struct dial *dial = container_of(timer, struct dial, timer);
	dial_finish(dial, explain(dial->reason, -ECONNRESET, "the socket was shut down while it was connecting"));
}

int dial_abort(struct dial *dial)
{
	dial->timer.expired = aborted;
	service_unwatch(&dial->watch);
	service_timer_stop(&dial->rdma_timer);
	handshake_discard(&dial->handshake);
	rendezvous_remove_file(&dial->invitation);
	return service_timer_start(&dial->timer, 0);
}

#include "setup/pending_handshake.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"

enum { PAUSE_MS = 20 };

static int send_hello(struct pending *pending, enum hello_step step, int flags)
{
	const struct agreement *agreement = &pending->arrival.agreement;
	struct hello hello = hello_make(step, &agreement->terms[SIDE_LISTENER], &agreement->choice);
	if (pending->offered == PATH_RDMA) {
		union ip_address address = ip_address_for_family(pending->acceptor->rdma_address, AF_INET6);
		memcpy(hello.rdma_address, &address.v6.sin6_addr, sizeof hello.rdma_address);
		hello.rdma_port = address.v6.sin6_port;
	}
	return hello_send(pending->arrival.fd, &hello, flags, pending->reason);
}

static int receive_hello(struct pending *pending, enum hello_step step)
{
	struct agreement *agreement = &pending->arrival.agreement;
	int error = hello_receive(pending->arrival.fd, &pending->inbox, step, agreement->terms[SIDE_LISTENER].service,
	                          pending->reason);
	if (!error)
		choice_merge(&agreement->choice, &pending->inbox.hello.choice);
	return error;
}

int pending_handshake_deliver(struct pending *pending)
{
	int fd = pending->arrival.fd;
	service_unwatch(&pending->watch);
	if (pending->acceptor->arrived(pending->acceptor, &pending->arrival))
		return 0;
	sys_set_reset_on_close(fd, true);
	return explain(pending->reason, -ECONNRESET, "the listener could not take the connection");
}

/* The last message is corked while the owner takes the connection: it is then ahead of anything that the program
 * writes, and yet the client cannot finish connecting before the program could accept. */
static int conclude(struct pending *pending, enum hello_step step)
{
	const struct choice *choice = &pending->arrival.agreement.choice;
	bool agreed = choice_best(choice) != PATH_COUNT;
	int fd = pending->arrival.fd, error = send_hello(pending, step, agreed ? MSG_MORE : 0);
	if (!error)
		error = agreed ? pending_handshake_deliver(pending)
		               : choice_refuse(choice, SIDE_LISTENER, pending->reason);
	if (!error)
		sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return error;
}

static enum obstacle collect_memory(struct pending *pending)
{
	struct arrival *arrival = &pending->arrival;
	struct segment_shape shape = agreement_shape(&arrival->agreement);
	struct segment trial = { 0 };
	arrival->memory_fd = rendezvous_collect(&pending->rendezvous, &pending->invitation, &arrival->unix_fd);
	arrival->agreement.peer = rendezvous_peer(arrival->unix_fd);
	/* Tried now, while a failure can still fall back. */
	int error = arrival->memory_fd < 0 ? arrival->memory_fd : segment_map(arrival->memory_fd, &shape, &trial);
	segment_unmap(&trial);
	if (!error)
		return OBSTACLE_NONE;
	own_fd_close(&arrival->memory_fd);
	return obstacle_of_shm_error(error);
}

static int await_tried(struct pending *pending);

/* Offers the best path that is left, unless it has just been tried or needs no try. */
static int answer(struct pending *pending, enum hello_step step)
{
	struct choice *choice = &pending->arrival.agreement.choice;
	if (choice_best(choice) == PATH_SHM && pending->offered != PATH_SHM)
		choice_block(choice, PATH_SHM, rendezvous_open(&pending->rendezvous, &pending->invitation),
		             SIDE_LISTENER);
	if (choice_best(choice) == PATH_RDMA && pending->offered != PATH_RDMA)
		choice_block(choice, PATH_RDMA, acceptor_offer_rdma(pending->acceptor), SIDE_LISTENER);
	if (choice_best(choice) == pending->offered || choice_best(choice) >= PATH_TCP)
		return conclude(pending, step);
	pending->offered = choice_best(choice);
	if (pending->offered == PATH_RDMA)
		service_timer_start(&pending->timer, deadline_after(RDMA_LONG_TIMEOUT + HANDSHAKE_SECONDS * SECOND));
	pending->next_step = await_tried;
	int error = send_hello(pending, step, 0);
	return error ? error : -EAGAIN;
}

int pending_handshake_check_try(struct pending *pending)
{
	struct choice *choice = &pending->arrival.agreement.choice;
	if (pending->offered == PATH_SHM && choice_best(choice) == PATH_SHM)
		choice_block(choice, PATH_SHM, collect_memory(pending), SIDE_LISTENER);
	if (pending->offered == PATH_RDMA && !pending->arrival.rdma)
		choice_block(choice, PATH_RDMA, OBSTACLE_RDMA_REFUSED, SIDE_LISTENER);
	if (choice_best(choice) != PATH_RDMA)
		pending_handshake_drop_rdma(pending);
	rendezvous_close(&pending->rendezvous, &pending->invitation);
	return answer(pending, HELLO_VERDICT);
}

static int await_tried(struct pending *pending)
{
	int error = receive_hello(pending, HELLO_TRIED);
	if (error)
		return error;
	/* The dialer's HELLO_TRIED may arrive before the connection manager's event. */
	pending->awaits_rdma = choice_best(&pending->arrival.agreement.choice) == PATH_RDMA && pending->arrival.rdma &&
	                       !pending->rdma_is_done;
	if (pending->awaits_rdma)
		rc_confirm(pending->arrival.rdma);
	return pending->awaits_rdma ? -EAGAIN : pending_handshake_check_try(pending);
}

static int await_ask(struct pending *pending)
{
	struct agreement *agreement = &pending->arrival.agreement;
	const struct hello *ask = &pending->inbox.hello;
	int error = receive_hello(pending, HELLO_ASK);
	if (error == -EPROTONOSUPPORT || error == -EPROTOTYPE)
		send_hello(pending, HELLO_OFFER, 0); /* from which the client can name the mismatch too */
	if (error)
		return error;
	agreement->terms[SIDE_DIALER] = hello_terms(ask);
	pending->invitation = ask->invitation;
	if (hello_is_from_another_host(ask))
		choice_block(&agreement->choice, PATH_SHM, OBSTACLE_OTHER_HOST, SIDE_LISTENER);
	return answer(pending, HELLO_OFFER);
}

static void end_pending(struct pending *pending, int error)
{
	char peer[ADDRESS_TEXT_MAX];
	if (error && log_wanted(LOG_WARN))
		log_line(LOG_WARN, "dropped the connection from %s: %s", peer_text(pending->arrival.fd, peer),
		         pending->reason);
	service_unwatch(&pending->watch);
	service_timer_stop(&pending->timer);
	rendezvous_close(&pending->rendezvous, &pending->invitation);
	own_fd_close(&pending->arrival.unix_fd);
	own_fd_close(&pending->arrival.memory_fd);
	own_fd_close(&pending->arrival.fd);
	pending_handshake_drop_rdma(pending);
	list_remove(&pending->in_acceptor);
	pending->acceptor->count--;
	free(pending);
}

void pending_handshake_finish(struct pending *pending, int error)
{
	struct acceptor *acceptor = pending->acceptor;
	end_pending(pending, error);
	if (!error && !acceptor->drop_unfinished)
		half_open_record_success(&acceptor->half_open_limit);
	if (acceptor->count == 0 && acceptor->idle)
		acceptor->idle(acceptor);
}

static void client_ready(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct pending *pending = container_of(watch, struct pending, watch);
	int result = pending->next_step(pending);
	if (result != -EAGAIN)
		pending_handshake_finish(pending, result);
}

static void timed_out(struct service_timer *timer)
{
	struct pending *pending = container_of(timer, struct pending, timer);
	pending_handshake_finish(pending, explain(pending->reason, -ETIMEDOUT, "it did not finish its hello in %d s",
	                                          HANDSHAKE_SECONDS));
}

struct pending *pending_handshake_new(struct acceptor *acceptor, int fd)
{
	struct pending *pending = malloc(sizeof *pending);
	if (!pending) {
		own_fd_close(&fd);
		return NULL;
	}
	const struct terms *terms = &acceptor->listener_terms.terms;
	*pending = (struct pending){
		.acceptor = acceptor,
		.watch.ready = client_ready,
		.timer.expired = timed_out,
		.began = clock_now(),
		.next_step = await_ask,
		.arrival = { .fd = fd, .memory_fd = -1, .unix_fd = -1 },
		.rendezvous = RENDEZVOUS_CLOSED,
		.offered = PATH_COUNT,
	};
	pending->arrival.agreement = (struct agreement){ SIDE_LISTENER, choice_begin(terms->paths, SIDE_LISTENER),
		                                         .terms[SIDE_LISTENER] = *terms };
	memcpy(pending->arrival.owner_data, acceptor->listener_terms.owner_data, ACCEPTOR_OWNER_DATA_SIZE);
	list_append(&acceptor->pending_handshakes, &pending->in_acceptor);
	acceptor->count++;
	return pending;
}

static void begin_handshake(struct acceptor *acceptor, int fd)
{
	struct pending *pending = pending_handshake_new(acceptor, fd);
	if (!pending)
		return;
	int error = service_watch(&pending->watch, fd, EPOLLIN);
	if (!error)
		error = service_timer_start(&pending->timer, pending->began + HANDSHAKE_SECONDS * SECOND);
	if (error)
		end_pending(pending, explain(pending->reason, error, "cannot watch it: %s", error_text(error)));
}

bool acceptor_is_full(const struct acceptor *acceptor)
{
	return half_open_is_full(acceptor->count + acceptor->unfinished);
}

/* Since when the client has kept us waiting. A client sends first, so the time that it spent silent in the kernel's
 * queue counts against it. */
static uint64_t awaited_since(const struct pending *pending)
{
	struct tcp_info info = { 0 };
	if (pending->next_step != await_ask ||
	    sys(SYS_getsockopt, pending->arrival.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) != 0)
		return pending->began;
	uint64_t now = clock_now();
	return min_size(pending->began, now - min_size(now, info.tcpi_last_data_recv * MILLISECOND));
}

/* Drops the oldest half-open client if it is overdue. True if it is worth trying to accept again at once. */
static bool drop_oldest(struct acceptor *acceptor)
{
	struct pending *oldest = container_of(acceptor->pending_handshakes.next, struct pending, in_acceptor);
	if (acceptor->drop_unfinished && acceptor->drop_unfinished(acceptor, acceptor->count ? oldest->began : NEVER))
		return true;
	if (acceptor->count == 0 || !half_open_is_overdue(&acceptor->half_open_limit, awaited_since(oldest)))
		return false;
	if (sys_poll_now(oldest->arrival.fd, POLLIN) & POLLIN) /* the client has answered, and this thread is late */
		return true;
	half_open_record_drop(&acceptor->half_open_limit);
	end_pending(oldest,
	            explain(oldest->reason, -ETIMEDOUT, "it did not finish its hello, and others were waiting"));
	return true;
}

/* Clients wait in the kernel's queue meanwhile. */
static void pause_accepting(struct acceptor *acceptor)
{
	service_unwatch(&acceptor->watch);
	service_timer_start(&acceptor->pause, deadline_after(PAUSE_MS * MILLISECOND));
}

static void pause_over(struct service_timer *timer)
{
	struct acceptor *acceptor = container_of(timer, struct acceptor, pause);
	if (acceptor_start(acceptor) != 0)
		pause_accepting(acceptor);
}

static void request_waits(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct acceptor *acceptor = container_of(watch, struct acceptor, watch);
	int fd = acceptor_is_full(acceptor) ? -EMFILE
	                                    : own_fd_private(sys(SYS_accept4, acceptor->fd, 0, 0, SOCK_CLOEXEC));
	if (fd >= 0)
		begin_handshake(acceptor, fd);
	else if (fd == -EINVAL || fd == -EBADF || fd == -ENOTSOCK) /* the socket listens no more */
		acceptor_stop(acceptor);
	else if (fd != -EAGAIN && fd != -ECONNABORTED && !drop_oldest(acceptor))
		pause_accepting(acceptor);
}

/* A forked child leaves its parent's pending handshakes alone: their descriptors are already closed here. */
static void adopt(struct acceptor *acceptor)
{
	if (acceptor->epoch == process_epoch)
		return;
	acceptor->is_inherited = acceptor->epoch != 0;
	if (acceptor->is_inherited)
		list_for_each(node, &acceptor->pending_handshakes) {
			pending_handshake_drop_rdma(container_of(node, struct pending, in_acceptor));
			free(container_of(node, struct pending, in_acceptor));
		}
	list_init(&acceptor->pending_handshakes);
	acceptor->count = 0;
	acceptor->epoch = process_epoch;
	acceptor->watch.ready = request_waits;
	acceptor->pause.expired = pause_over;
}

int acceptor_start(struct acceptor *acceptor)
{
	adopt(acceptor);
	if (service_is_watching(&acceptor->watch) || service_timer_is_running(&acceptor->pause))
		return 0;
	sys_set_int_option(acceptor->fd, IPPROTO_TCP, TCP_NODELAY, 1); /* which accepted sockets inherit */
	return service_watch(&acceptor->watch, acceptor->fd, EPOLLIN);
}

void acceptor_stop(struct acceptor *acceptor)
{
	adopt(acceptor);
	service_unwatch(&acceptor->watch);
	service_timer_stop(&acceptor->pause);
}

bool acceptor_is_idle(const struct acceptor *acceptor)
{
	return acceptor->epoch != process_epoch || acceptor->count == 0;
}

void acceptor_close(struct acceptor *acceptor)
{
	acceptor_stop(acceptor);
	if (acceptor->rdma)
		rc_unlisten(acceptor->rdma);
	if (acceptor->stock_rdma)
		rc_unlisten(acceptor->stock_rdma);
	acceptor->rdma = acceptor->stock_rdma = NULL;
	acceptor->is_closed = true;
}

void acceptor_abandon(struct acceptor *acceptor)
{
	acceptor_close(acceptor);
	list_for_each(node, &acceptor->pending_handshakes)
		end_pending(container_of(node, struct pending, in_acceptor), 0);
}

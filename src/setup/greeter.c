#include "setup/greeting.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"

enum { PAUSE_MS = 20 };

static int say(struct greeting *greeting, enum hello_step step, int flags)
{
	const struct agreement *agreement = &greeting->arrival.agreement;
	struct hello hello = hello_make(step, &agreement->terms[SIDE_LISTENER], &agreement->choice);
	if (greeting->offered == PATH_RDMA) {
		union ip_address address = ip_address_for_family(greeting->greeter->rdma_address, AF_INET6);
		memcpy(hello.rdma_address, &address.v6.sin6_addr, sizeof hello.rdma_address);
		hello.rdma_port = address.v6.sin6_port;
	}
	return hello_send(greeting->arrival.fd, &hello, flags, greeting->reason);
}

static int hear(struct greeting *greeting, enum hello_step step)
{
	struct agreement *agreement = &greeting->arrival.agreement;
	int error = hello_receive(greeting->arrival.fd, &greeting->inbox, step, agreement->terms[SIDE_LISTENER].service,
	                          greeting->reason);
	if (!error)
		choice_merge(&agreement->choice, &greeting->inbox.hello.choice);
	return error;
}

int greeting_deliver(struct greeting *greeting)
{
	int fd = greeting->arrival.fd;
	service_unwatch(&greeting->watch);
	if (greeting->greeter->arrived(greeting->greeter, &greeting->arrival))
		return 0;
	sys_set_reset_on_close(fd, true);
	return explain(greeting->reason, -ECONNRESET, "the listener could not take the connection");
}

/* The last message is corked while the owner takes the connection: it is then ahead of anything that the program
 * writes, and yet the client cannot finish connecting before the program could accept. */
static int conclude(struct greeting *greeting, enum hello_step step)
{
	const struct choice *choice = &greeting->arrival.agreement.choice;
	bool agreed = choice_best(choice) != PATH_COUNT;
	int fd = greeting->arrival.fd, error = say(greeting, step, agreed ? MSG_MORE : 0);
	if (!error)
		error = agreed ? greeting_deliver(greeting) : choice_refuse(choice, SIDE_LISTENER, greeting->reason);
	if (!error)
		sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return error;
}

static enum obstacle collect_memory(struct greeting *greeting)
{
	struct arrival *arrival = &greeting->arrival;
	struct segment_shape shape = agreement_shape(&arrival->agreement);
	struct segment trial = { 0 };
	arrival->memory_fd = rendezvous_collect(&greeting->rendezvous, &greeting->invitation, &arrival->unix_fd);
	arrival->agreement.peer = rendezvous_peer(arrival->unix_fd);
	/* Tried now, while a failure can still fall back. */
	int error = arrival->memory_fd < 0 ? arrival->memory_fd : segment_map(arrival->memory_fd, &shape, &trial);
	segment_unmap(&trial);
	if (!error)
		return OBSTACLE_NONE;
	own_fd_close(&arrival->memory_fd);
	return obstacle_of_shm_error(error);
}

static int await_tried(struct greeting *greeting);

/* Offers the best path that is left, unless it has just been tried or needs no try. */
static int answer(struct greeting *greeting, enum hello_step step)
{
	struct choice *choice = &greeting->arrival.agreement.choice;
	if (choice_best(choice) == PATH_SHM && greeting->offered != PATH_SHM)
		choice_block(choice, PATH_SHM, rendezvous_open(&greeting->rendezvous, &greeting->invitation),
		             SIDE_LISTENER);
	if (choice_best(choice) == PATH_RDMA && greeting->offered != PATH_RDMA)
		choice_block(choice, PATH_RDMA, greeter_offer_rdma(greeting->greeter), SIDE_LISTENER);
	if (choice_best(choice) == greeting->offered || choice_best(choice) >= PATH_TCP)
		return conclude(greeting, step);
	greeting->offered = choice_best(choice);
	if (greeting->offered == PATH_RDMA)
		service_timer_start(&greeting->timer, deadline_after(RDMA_PATIENT_TRY + GREETING_SECONDS * SECOND));
	greeting->next_step = await_tried;
	int error = say(greeting, step, 0);
	return error ? error : -EAGAIN;
}

int greeting_judge(struct greeting *greeting)
{
	struct choice *choice = &greeting->arrival.agreement.choice;
	if (greeting->offered == PATH_SHM && choice_best(choice) == PATH_SHM)
		choice_block(choice, PATH_SHM, collect_memory(greeting), SIDE_LISTENER);
	if (greeting->offered == PATH_RDMA && !greeting->arrival.rdma)
		choice_block(choice, PATH_RDMA, OBSTACLE_RDMA_REFUSED, SIDE_LISTENER);
	if (choice_best(choice) != PATH_RDMA)
		greeting_drop_rdma(greeting);
	rendezvous_close(&greeting->rendezvous, &greeting->invitation);
	return answer(greeting, HELLO_VERDICT);
}

static int await_tried(struct greeting *greeting)
{
	int error = hear(greeting, HELLO_TRIED);
	if (error)
		return error;
	/* The dialer's word may overtake the connection manager's. */
	greeting->awaits_rdma = choice_best(&greeting->arrival.agreement.choice) == PATH_RDMA &&
	                        greeting->arrival.rdma && !greeting->rdma_is_settled;
	if (greeting->awaits_rdma)
		rc_confirm(greeting->arrival.rdma);
	return greeting->awaits_rdma ? -EAGAIN : greeting_judge(greeting);
}

static int await_ask(struct greeting *greeting)
{
	struct agreement *agreement = &greeting->arrival.agreement;
	const struct hello *ask = &greeting->inbox.hello;
	int error = hear(greeting, HELLO_ASK);
	if (error == -EPROTONOSUPPORT || error == -EPROTOTYPE)
		say(greeting, HELLO_OFFER, 0); /* from which the client can name the mismatch too */
	if (error)
		return error;
	agreement->terms[SIDE_DIALER] = hello_terms(ask);
	greeting->invitation = ask->invitation;
	if (hello_is_from_another_host(ask))
		choice_block(&agreement->choice, PATH_SHM, OBSTACLE_OTHER_HOST, SIDE_LISTENER);
	return answer(greeting, HELLO_OFFER);
}

static void end_greeting(struct greeting *greeting, int error)
{
	char peer[ADDRESS_TEXT_MAX];
	if (error && log_wanted(LOG_WARN))
		log_line(LOG_WARN, "dropped the connection from %s: %s", peer_text(greeting->arrival.fd, peer),
		         greeting->reason);
	service_unwatch(&greeting->watch);
	service_timer_stop(&greeting->timer);
	rendezvous_close(&greeting->rendezvous, &greeting->invitation);
	own_fd_close(&greeting->arrival.unix_fd);
	own_fd_close(&greeting->arrival.memory_fd);
	own_fd_close(&greeting->arrival.fd);
	greeting_drop_rdma(greeting);
	list_remove(&greeting->in_greeter);
	greeting->greeter->count--;
	free(greeting);
}

void greeting_finish(struct greeting *greeting, int error)
{
	struct greeter *greeter = greeting->greeter;
	end_greeting(greeting, error);
	if (!error && !greeter->drop_unfinished)
		crowd_note_success(&greeter->crowd);
	if (greeter->count == 0 && greeter->idle)
		greeter->idle(greeter);
}

static void client_ready(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct greeting *greeting = container_of(watch, struct greeting, watch);
	int result = greeting->next_step(greeting);
	if (result != -EAGAIN)
		greeting_finish(greeting, result);
}

static void out_of_time(struct service_timer *timer)
{
	struct greeting *greeting = container_of(timer, struct greeting, timer);
	greeting_finish(greeting,
	                explain(greeting->reason, -ETIMEDOUT, "it did not finish its hello in %d s", GREETING_SECONDS));
}

struct greeting *greeting_new(struct greeter *greeter, int fd)
{
	struct greeting *greeting = malloc(sizeof *greeting);
	if (!greeting) {
		own_fd_close(&fd);
		return NULL;
	}
	const struct terms *terms = &greeter->welcome.terms;
	*greeting = (struct greeting){
		.greeter = greeter,
		.watch.ready = client_ready,
		.timer.expired = out_of_time,
		.began = clock_now(),
		.next_step = await_ask,
		.arrival = { .fd = fd, .memory_fd = -1, .unix_fd = -1 },
		.rendezvous = RENDEZVOUS_CLOSED,
		.offered = PATH_COUNT,
	};
	greeting->arrival.agreement = (struct agreement){ SIDE_LISTENER, choice_begin(terms->paths, SIDE_LISTENER),
		                                          .terms[SIDE_LISTENER] = *terms };
	memcpy(greeting->arrival.note, greeter->welcome.note, GREETER_NOTE_SIZE);
	list_append(&greeter->greetings, &greeting->in_greeter);
	greeter->count++;
	return greeting;
}

static void greet(struct greeter *greeter, int fd)
{
	struct greeting *greeting = greeting_new(greeter, fd);
	if (!greeting)
		return;
	int error = service_watch(&greeting->watch, fd, EPOLLIN);
	if (!error)
		error = service_timer_start(&greeting->timer, greeting->began + GREETING_SECONDS * SECOND);
	if (error)
		end_greeting(greeting, explain(greeting->reason, error, "cannot watch it: %s", error_text(error)));
}

bool greeter_is_full(const struct greeter *greeter)
{
	return crowd_is_full(greeter->count + greeter->unfinished);
}

/* A caller speaks first, so the time that it spent silent in the kernel's queue counts against it. */
static uint64_t awaited_since(const struct greeting *greeting)
{
	struct tcp_info info = { 0 };
	if (greeting->next_step != await_ask ||
	    sys(SYS_getsockopt, greeting->arrival.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info }) != 0)
		return greeting->began;
	uint64_t now = clock_now();
	return min_size(greeting->began, now - min_size(now, info.tcpi_last_data_recv * MILLISECOND));
}

/* True if it is worth trying to accept again at once. */
static bool drop_oldest(struct greeter *greeter)
{
	struct greeting *oldest = container_of(greeter->greetings.next, struct greeting, in_greeter);
	if (greeter->drop_unfinished && greeter->drop_unfinished(greeter, greeter->count ? oldest->began : NEVER))
		return true;
	if (greeter->count == 0 || !crowd_is_overdue(&greeter->crowd, awaited_since(oldest)))
		return false;
	if (sys_poll_now(oldest->arrival.fd, POLLIN) & POLLIN) /* it is this thread that is late */
		return true;
	crowd_note_drop(&greeter->crowd);
	end_greeting(oldest,
	             explain(oldest->reason, -ETIMEDOUT, "it did not finish its hello, and others were waiting"));
	return true;
}

/* Clients wait in the kernel's queue meanwhile. */
static void pause_accepting(struct greeter *greeter)
{
	service_unwatch(&greeter->watch);
	service_timer_start(&greeter->pause, deadline_after(PAUSE_MS * MILLISECOND));
}

static void pause_over(struct service_timer *timer)
{
	struct greeter *greeter = container_of(timer, struct greeter, pause);
	if (greeter_start(greeter) != 0)
		pause_accepting(greeter);
}

static void request_waits(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct greeter *greeter = container_of(watch, struct greeter, watch);
	int fd = greeter_is_full(greeter) ? -EMFILE : own_fd_private(sys(SYS_accept4, greeter->fd, 0, 0, SOCK_CLOEXEC));
	if (fd >= 0)
		greet(greeter, fd);
	else if (fd == -EINVAL || fd == -EBADF || fd == -ENOTSOCK) /* it listens no more */
		greeter_stop(greeter);
	else if (fd != -EAGAIN && fd != -ECONNABORTED && !drop_oldest(greeter))
		pause_accepting(greeter);
}

/* A forked child leaves its parent's greetings alone: their descriptors are already closed here. */
static void adopt(struct greeter *greeter)
{
	if (greeter->epoch == process_epoch)
		return;
	greeter->is_inherited = greeter->epoch != 0;
	if (greeter->is_inherited)
		list_for_each(node, &greeter->greetings) {
			greeting_drop_rdma(container_of(node, struct greeting, in_greeter));
			free(container_of(node, struct greeting, in_greeter));
		}
	list_init(&greeter->greetings);
	greeter->count = 0;
	greeter->epoch = process_epoch;
	greeter->watch.ready = request_waits;
	greeter->pause.expired = pause_over;
}

int greeter_start(struct greeter *greeter)
{
	adopt(greeter);
	if (service_is_watching(&greeter->watch) || service_timer_is_running(&greeter->pause))
		return 0;
	sys_set_int_option(greeter->fd, IPPROTO_TCP, TCP_NODELAY, 1); /* which accepted sockets inherit */
	return service_watch(&greeter->watch, greeter->fd, EPOLLIN);
}

void greeter_stop(struct greeter *greeter)
{
	adopt(greeter);
	service_unwatch(&greeter->watch);
	service_timer_stop(&greeter->pause);
}

bool greeter_is_idle(const struct greeter *greeter)
{
	return greeter->epoch != process_epoch || greeter->count == 0;
}

void greeter_close(struct greeter *greeter)
{
	greeter_stop(greeter);
	if (greeter->rdma)
		rc_unlisten(greeter->rdma);
	greeter->rdma = NULL;
	greeter->is_closed = true;
}

void greeter_abandon(struct greeter *greeter)
{
	greeter_close(greeter);
	list_for_each(node, &greeter->greetings)
		end_greeting(container_of(node, struct greeting, in_greeter), 0);
}

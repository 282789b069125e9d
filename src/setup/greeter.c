#include "setup/greeter.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/own_fd.h"
#include "setup/rendezvous.h"

enum { PAUSE_MS = 20 };

struct greeting {
	struct greeter *greeter;
	struct list in_greeter;
	struct service_watch watch;
	struct service_timer timer;
	uint64_t began;
	/* Returns -EAGAIN until the hello is over. */
	int (*next_step)(struct greeting *greeting);
	struct arrival arrival;
	struct invitation invitation;
	struct rendezvous rendezvous;
	struct hello_inbox inbox;
	char reason[REASON_MAX];
};

static int say(struct greeting *greeting, enum hello_step step, int flags)
{
	const struct agreement *agreement = &greeting->arrival.agreement;
	struct hello hello = hello_make(step, &agreement->terms[SIDE_LISTENER], &agreement->choice);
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

/* The last message is corked while the owner takes the connection: it is then ahead of anything that the program
 * writes, and yet the client cannot finish connecting before the program could accept. */
static int conclude(struct greeting *greeting, enum hello_step step)
{
	struct arrival *arrival = &greeting->arrival;
	bool agreed = choice_best(&arrival->agreement.choice) != PATH_COUNT;
	int fd = arrival->fd, error = say(greeting, step, agreed ? MSG_MORE : 0);
	if (error)
		return error;
	if (!agreed) {
		choice_explain(&arrival->agreement.choice, SIDE_LISTENER, greeting->reason);
		return -ECONNREFUSED;
	}
	service_unwatch(&greeting->watch);
	if (!greeting->greeter->arrived(greeting->greeter, arrival)) {
		sys_set_reset_on_close(fd, true);
		return explain(greeting->reason, -ECONNRESET, "the listener could not take the connection");
	}
	sys_set_int_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return 0;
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
	return error == -EPROTO ? OBSTACLE_BAD_MEMORY : OBSTACLE_NO_RESOURCES;
}

static int await_tried(struct greeting *greeting)
{
	struct choice *choice = &greeting->arrival.agreement.choice;
	int error = hear(greeting, HELLO_TRIED);
	if (error)
		return error;
	if (choice_best(choice) == PATH_SHM)
		choice_block(choice, PATH_SHM, collect_memory(greeting), SIDE_LISTENER);
	rendezvous_close(&greeting->rendezvous, &greeting->invitation);
	return conclude(greeting, HELLO_VERDICT);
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
	if (choice_best(&agreement->choice) == PATH_SHM)
		choice_block(&agreement->choice, PATH_SHM,
		             rendezvous_open(&greeting->rendezvous, &greeting->invitation), SIDE_LISTENER);
	if (choice_best(&agreement->choice) != PATH_SHM)
		return conclude(greeting, HELLO_OFFER);
	greeting->next_step = await_tried;
	error = say(greeting, HELLO_OFFER, 0);
	return error ? error : -EAGAIN;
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
	list_remove(&greeting->in_greeter);
	greeting->greeter->count--;
	free(greeting);
}

static void finish(struct greeting *greeting, int error)
{
	struct greeter *greeter = greeting->greeter;
	end_greeting(greeting, error);
	if (greeter->count == 0 && greeter->idle)
		greeter->idle(greeter);
}

static void client_ready(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct greeting *greeting = container_of(watch, struct greeting, watch);
	int result = greeting->next_step(greeting);
	if (result != -EAGAIN)
		finish(greeting, result);
}

static void out_of_time(struct service_timer *timer)
{
	struct greeting *greeting = container_of(timer, struct greeting, timer);
	finish(greeting,
	       explain(greeting->reason, -ETIMEDOUT, "it did not finish its hello in %d s", GREETING_SECONDS));
}

static void greet(struct greeter *greeter, int fd)
{
	struct greeting *greeting = malloc(sizeof *greeting);
	if (!greeting) {
		own_fd_close(&fd);
		return;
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
	};
	greeting->arrival.agreement = (struct agreement){ SIDE_LISTENER, choice_begin(terms->paths, SIDE_LISTENER),
		                                          .terms[SIDE_LISTENER] = *terms };
	memcpy(greeting->arrival.note, greeter->welcome.note, GREETER_NOTE_SIZE);
	list_append(&greeter->greetings, &greeting->in_greeter);
	greeter->count++;
	int error = service_watch(&greeting->watch, fd, EPOLLIN);
	if (!error)
		error = service_timer_start(&greeting->timer, greeting->began + GREETING_SECONDS * SECOND);
	if (error)
		end_greeting(greeting, explain(greeting->reason, error, "cannot watch it: %s", error_text(error)));
}

static bool drop_oldest(struct greeter *greeter)
{
	struct greeting *oldest = container_of(greeter->greetings.next, struct greeting, in_greeter);
	if (greeter->count == 0 || clock_now() - oldest->began < GREETING_GRACE_MS * MILLISECOND)
		return false;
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
	int fd = greeter->count >= GREETINGS_MAX ? -EMFILE
	                                         : own_fd_private(sys(SYS_accept4, greeter->fd, 0, 0, SOCK_CLOEXEC));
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
	if (greeter->epoch != 0)
		list_for_each(node, &greeter->greetings)
			free(container_of(node, struct greeting, in_greeter));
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

void greeter_abandon(struct greeter *greeter)
{
	greeter_stop(greeter);
	list_for_each(node, &greeter->greetings)
		end_greeting(container_of(node, struct greeting, in_greeter), 0);
}

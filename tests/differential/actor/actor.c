#include "actor/actor.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LIFE_SECONDS = 10 * 60 }; /* in case the driver dies */

struct self self;
static _Thread_local volatile sig_atomic_t sigpipes;

FILE *actor_file(int slot)
{
	if (!self.files[slot]) {
		self.files[slot] = fdopen(self.fds[slot], "r+");
		if (!self.files[slot])
			give_up("fdopen");
		setvbuf(self.files[slot], NULL, _IONBF, 0);
	}
	return self.files[slot];
}

static void set_receive_timeout(const struct order *order, int milliseconds)
{
	struct timeval limit = { .tv_usec = milliseconds * 1000L };
	if (order->timeout_ms > 0 && setsockopt(fd_of(order), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) < 0)
		give_up("SO_RCVTIMEO");
}

static void call(struct mailbox *box)
{
	sigpipes = 0;
	box->turn = TURN_CALLING;
	box->outcome.result = form_of(box->order.verb, box->order.form)->call(&box->order, &box->outcome);
	box->outcome.error = box->outcome.result < 0 ? errno : 0;
	box->outcome.sigpipes = sigpipes;
	if (box->order.verb == DO_CLOSE)
		self.files[box->order.slot] = NULL;
}

static void call_read(struct mailbox *box)
{
	const struct order *order = &box->order;
	memset(buffer(), 0, order->size + GUARD);
	set_receive_timeout(order, order->timeout_ms);
	call(box);
	set_receive_timeout(order, 0);
	digest(&box->outcome, buffer(), order->size + GUARD);
	box->outcome.tcp_received = kernel_counts(fd_of(order)).received;
}

static void call_write(struct mailbox *box)
{
	const struct order *order = &box->order;
	char *bytes = buffer();
	for (size_t i = 0; i < order->size; i++)
		bytes[i] = byte_at(order->offset + i);
	uint64_t before = kernel_counts(fd_of(order)).queued;
	call(box);
	box->outcome.bypassed_tcp = kernel_counts(fd_of(order)).queued == before;
	if (!order->has_backlog)
		kernel_flush(fd_of(order));
}

static _Noreturn void serve(int thread)
{
	struct mailbox *box = &self.control->mailboxes[self.process * THREADS + thread];
	box->process_id = getpid();
	box->thread_id = gettid();
	for (;;) {
		kernel_store_and_wake(&box->turn, TURN_DONE);
		for (uint32_t turn; (turn = box->turn) != TURN_ORDERED;)
			kernel_sleep_on(&box->turn, turn, 0);
		if (box->order.verb == DO_READ || box->order.verb == DO_DRAIN)
			call_read(box);
		else if (box->order.verb == DO_WRITE)
			call_write(box);
		else
			call(box);
	}
}

static void *serve_in_thread(void *index)
{
	serve((int)(intptr_t)index);
}

void actor_serve(int process)
{
	self.process = process;
	self.fds = self.control->fds[process];
	alarm(LIFE_SECONDS);
	for (intptr_t index = 1; index < THREADS; index++) {
		pthread_t id;
		if ((errno = pthread_create(&id, NULL, serve_in_thread, (void *)index)))
			give_up("pthread_create");
	}
	serve(0);
}

static void on_signal(int number)
{
	sigpipes += number == SIGPIPE;
}

void actor_main(int process)
{
	self.control = mmap(NULL, sizeof *self.control, PROT_READ | PROT_WRITE, MAP_SHARED, CONTROL_FD, 0);
	if (self.control == MAP_FAILED)
		give_up("mmap");
	struct sigaction interrupts = { .sa_handler = on_signal };
	struct sigaction restarts = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	sigaction(SIGPIPE, &restarts, NULL);
	sigaction(SIGUSR1, &interrupts, NULL);
	sigaction(SIGUSR2, &restarts, NULL);
	actor_open_epoll();
	actor_serve(process);
}

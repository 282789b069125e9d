/* shunt bench --listen: accepts clients, and serves each in a child process, so that a faulty or silent client cannot
 * affect the listener or the next client. */
#include "cli/bench/clock.h"
#include "cli/bench/server.h"
#include "cli/problem.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CLIENTS_MAX = 32, REAP_EVERY_MS = 500 };

struct listener {
	const struct options *options;
	int fd, lock_fd;
	pid_t children[CLIENTS_MAX];
	size_t child_count;
};

static _Noreturn void serve_and_exit(const struct listener *listener, struct control *control)
{
	char client[ADDRESS_TEXT_MAX];
	close(listener->fd);
	address_format(&control->remote, client);
	int status = server_serve(control, listener->options, listener->lock_fd);
	fprintf(stderr, "shunt bench: %s: %s\n", client, status < 0 ? problem_text() : "served");
	_exit(status < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int accept_client(struct listener *listener)
{
	struct control control;
	if (control_accept(&control, listener->fd) < 0)
		return FAILED;
	pid_t child = process_fork();
	if (child == 0)
		serve_and_exit(listener, &control);
	control_close(&control);
	if (child < 0)
		return FAILED;
	listener->children[listener->child_count++] = child;
	return 0;
}

static void reap(struct listener *listener)
{
	for (size_t i = listener->child_count; i-- > 0;)
		if (waitpid(listener->children[i], NULL, WNOHANG) > 0)
			listener->children[i] = listener->children[--listener->child_count];
}

static void serve_until_stopped(struct listener *listener)
{
	while (!stop_signal) {
		reap(listener);
		/* With CLIENTS_MAX children, sleep instead of accepting. Every child has a time-out, so one will
		 * exit. */
		int fd = listener->child_count < CLIENTS_MAX ? listener->fd : -1;
		if (process_await(poll, fd, POLLIN, deadline_after(REAP_EVERY_MS)) < 0 || accept_client(listener) == 0)
			continue;
		problem_print("shunt bench");
		problem_clear();
		/* A lack of descriptors or processes must not become a busy loop. */
		poll(NULL, 0, REAP_EVERY_MS);
	}
	while (listener->child_count)
		process_kill(listener->children[--listener->child_count]);
}

int listener_run(const struct options *options)
{
	struct listener listener = { .options = options, .lock_fd = memfd_create("shunt-bench-turns", MFD_CLOEXEC) };
	if (listener.lock_fd < 0)
		return fail("cannot make a lock: %s", strerror(errno));
	struct address bound;
	listener.fd = control_listen(options->bind, options->port, &bound);
	if (listener.fd >= 0) {
		char host[ADDRESS_TEXT_MAX];
		address_format(&bound, host);
		printf("Listening on %s port %u\n", host, address_port(&bound));
		fflush(stdout);
		serve_until_stopped(&listener);
		close(listener.fd);
	}
	close(listener.lock_fd);
	return listener.fd < 0 ? FAILED : 0;
}

/* echo_server PORT blocking|epoll|forking: sends back what it reads.
 * It serves one connection at a time, or all from one epoll set, or each from a process of its own. */
#include "loopback.h"

#include <signal.h>
#include <sys/epoll.h>

/* False once the client has gone. */
static bool echo(int fd)
{
	static char bytes[64 << 10];
	ssize_t got = recv(fd, bytes, sizeof(bytes), 0);
	if (got == 0 || (got < 0 && errno == ECONNRESET))
		return false;
	return send_all(fd, bytes, (size_t)checked(got, "recv"));
}

static void serve_to_the_end(int fd)
{
	send_pid(fd);
	while (echo(fd))
		continue;
	close(fd);
}

static _Noreturn void serve_blocking(int listener)
{
	for (;;)
		serve_to_the_end(accept_from(listener));
}

static _Noreturn void serve_forking(int listener)
{
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		int fd = accept_from(listener);
		if (checked(fork(), "fork") == 0) {
			close(listener);
			serve_to_the_end(fd);
			exit(EXIT_SUCCESS);
		}
		close(fd);
	}
}

static void watch(int set, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };
	checked(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static _Noreturn void serve_epoll(int listener)
{
	int set = (int)checked(epoll_create1(0), "epoll_create1");
	watch(set, listener);
	for (;;) {
		struct epoll_event events[MOST_CONNECTIONS];
		long count = checked(epoll_wait(set, events, MOST_CONNECTIONS, -1), "epoll_wait");
		for (long i = 0; i < count; i++) {
			int fd = events[i].data.fd;
			if (fd == listener) {
				fd = accept_from(listener);
				send_pid(fd);
				watch(set, fd);
			} else if (!echo(fd)) {
				close(fd);
			}
		}
	}
}

int main(int argc, char **argv)
{
	const char *usage = "usage: echo_server PORT blocking|epoll|forking";
	require(argc == 3, usage);
	if (strcmp(argv[2], "blocking") == 0)
		serve_blocking(listen_on(argv[1]));
	if (strcmp(argv[2], "epoll") == 0)
		serve_epoll(listen_on(argv[1]));
	require(strcmp(argv[2], "forking") == 0, usage);
	serve_forking(listen_on(argv[1]));
}

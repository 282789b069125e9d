#include "preload/harness/peer.h"

#include "support/suite.h"

#include <sys/wait.h>
#include <unistd.h>

static struct peer start(int listener, void (*prepare)(void), void (*act)(int fd), bool warm)
{
	struct address address = local_address(listener);
	pid_t pid = fork_child();
	if (pid == 0) {
		assert_ok(close(listener));
		if (prepare)
			prepare();
		int fd = connect_to(address);
		if (warm)
			follow_warm_up(fd);
		act(fd);
		exit_child();
	}
	await_events(listener, POLLIN);
	struct peer peer = { pid, accept_from(listener) };
	assert_ok(close(listener));
	if (warm)
		lead_warm_up(peer.fd);
	return peer;
}

struct peer start_peer(void (*prepare)(void), void (*act)(int fd))
{
	return start(new_listener(), prepare, act, false);
}

struct peer start_warm_peer(void (*prepare)(void), void (*act)(int fd))
{
	return start(new_listener(), prepare, act, true);
}

struct peer start_warm_peer_at(int listener, void (*act)(int fd))
{
	return start(listener, NULL, act, true);
}

void echo_until_end(int fd)
{
	echo(fd);
}

void await_stop(pid_t pid)
{
	int status;
	assert_ok(waitpid(pid, &status, WUNTRACED));
	assert_true(WIFSTOPPED(status));
}

void finish_peer(struct peer peer)
{
	assert_ok(shutdown(peer.fd, SHUT_WR));
	expect_end(peer.fd);
	expect_success(peer.pid);
	assert_ok(close(peer.fd));
}

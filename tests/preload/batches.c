/* recvmmsg reports a socket's error ahead of its bytes when it begins, and again whenever it is restarted. */
#include "preload/harness/suite.h"

#include <stdio.h>

enum { ON_TCP, ON_THE_RING };

static struct gate ready;
static int path;

static void receive_after_restart(int fd)
{
	char byte;
	struct mmsghdr batch = { .msg_hdr = { .msg_iov = &(struct iovec){ &byte, 1 }, .msg_iovlen = 1 } };
	send_text(fd, "unread");
	if (path == ON_THE_RING)
		expect_on_ring(fd);
	open_gate(ready);
	assert_fails(recvmmsg(fd, &batch, 1, 0, NULL), ECONNRESET);
	expect_text(fd, "reply");
}

/* Until then, the call might not have made its first check for an error. */
static void await_sleep_in_batch(pid_t pid)
{
	char name[64];
	snprintf(name, sizeof name, "/proc/%d/syscall", pid);
	for (long call = -1; call != SYS_recvmmsg && call != SYS_recvmsg && call != SYS_futex; sleep_ms(1)) {
		char text[32] = { 0 };
		int fd = assert_ok(open(name, O_RDONLY));
		if (read(fd, text, sizeof text - 1) < 0)
			skip_for_lack_of("a readable /proc/PID/syscall");
		assert_ok(close(fd));
		call = strtol(text, NULL, 10);
	}
}

static void a_restart_puts_the_reset_first(int where)
{
	ready = new_gate();
	path = where;
	struct peer peer = (where == ON_THE_RING ? start_warm_peer : start_peer)(NULL, receive_after_restart);
	pass_gate(ready);
	await_sleep_in_batch(peer.pid);
	stop_child(peer.pid);
	send_text(peer.fd, "reply");
	assert_ok(close(peer.fd));
	continue_child(peer.pid);
	expect_success(peer.pid);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_restart_puts_the_reset_first, ON_TCP),
		CASE_WITH(a_restart_puts_the_reset_first, ON_THE_RING),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

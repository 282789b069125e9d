/* An option that has the kernel add control messages to a read takes effect, wherever it was set. */
#include "preload/harness/suite.h"

#include <linux/net_tstamp.h>
#include <netinet/tcp.h>

#define AFTER_EXEC "--after-exec"

/* Enough to bring a connection to the ring, if nothing forbade it. */
enum { BUSY_ROUNDS = 300, INHERITED_LISTENER = 9 };
enum { INQ, TIMESTAMP, TIMESTAMPNS, TIMESTAMPING, NO_OPTION };
enum { WITHOUT = '-', WITH = '+' };

/* Each one's message has the option's own level and name. */
static const struct option {
	int level, name, value;
} options[] = {
	[INQ] = { IPPROTO_TCP, TCP_INQ, 1 },
	[TIMESTAMP] = { SOL_SOCKET, SO_TIMESTAMP, 1 },
	[TIMESTAMPNS] = { SOL_SOCKET, SO_TIMESTAMPNS, 1 },
	[TIMESTAMPING] = { SOL_SOCKET, SO_TIMESTAMPING, SOF_TIMESTAMPING_RX_SOFTWARE | SOF_TIMESTAMPING_SOFTWARE },
};

static void turn_on(int fd, int which)
{
	set_option(fd, options[which].level, options[which].name, options[which].value);
}

/* Answers a byte by saying whether the option's message came with it. False at the end of the stream. */
static bool answer(int fd, int which)
{
	_Alignas(struct cmsghdr) char control[256];
	char byte;
	struct msghdr message = { NULL, 0, &(struct iovec){ &byte, 1 }, 1, control, sizeof control, 0 };
	if (assert_ok(recvmsg(fd, &message, 0)) == 0)
		return false;
	const struct cmsghdr *first = CMSG_FIRSTHDR(&message);
	if (first) {
		assert_int_equal(first->cmsg_level, options[which].level);
		assert_int_equal(first->cmsg_type, options[which].name);
	}
	assert_int_equal(send(fd, &(char){ first ? WITH : WITHOUT }, 1, 0), 1);
	return true;
}

/* With a server of -1, another process answers. */
static bool message_comes(struct pair pair, int which)
{
	char reply;
	send_text(pair.client, "?");
	if (pair.server >= 0)
		assert_true(answer(pair.server, which));
	assert_int_equal(recv(pair.client, &reply, 1, 0), 1);
	return reply == WITH;
}

static void expect_messages(struct pair pair, int which)
{
	eventually(message_comes(pair, which)); /* the kernel starts its stamping in the background */
	for (int round = 0; round < BUSY_ROUNDS; round++)
		assert_true(message_comes(pair, which));
}

static void set_on_the_ring(int which)
{
	struct pair pair = open_pair();
	send_by_ring(pair.client, "unread");
	turn_on(pair.server, which);
	expect_text(pair.server, "unread");
	expect_messages(pair, which);
}

static void set_on_the_listener(int which)
{
	int listener = new_listener();
	turn_on(listener, which);
	int client = connect_to(local_address(listener));
	expect_messages((struct pair){ client, accept_from(listener) }, which);
}

static _Noreturn void serve_after_exec(int which)
{
	choose_calls();
	int fd = accept_from(INHERITED_LISTENER);
	if (which == NO_OPTION) {
		follow_warm_up(fd);
		echo(fd);
	} else {
		while (answer(fd, which))
			;
	}
	exit_child();
}

static struct peer connect_to_successor(int which)
{
	int listener = new_listener();
	if (which != NO_OPTION)
		turn_on(listener, which);
	pid_t pid = fork_child();
	if (pid == 0) {
		assert_ok(dup2(listener, INHERITED_LISTENER));
		_exit(execl("/proc/self/exe", "ancillary", AFTER_EXEC, (char[]){ (char)('0' + which), 0 }, NULL));
	}
	return (struct peer){ pid, connect_to(local_address(listener)) };
}

static void set_on_a_listener_before_exec(int which)
{
	struct peer successor = connect_to_successor(which);
	expect_messages((struct pair){ successor.fd, -1 }, which);
	finish_peer(successor);
}

/* So it is the option that keeps the others on TCP. */
static void without_one_an_inherited_listeners_connection_moves(void)
{
	struct peer successor = connect_to_successor(NO_OPTION);
	lead_warm_up(successor.fd);
	ping(successor.fd, 10);
	expect_on_ring(successor.fd);
	finish_peer(successor);
}

#define CASES_FOR_EACH_OPTION(function)                                                                                \
	CASE_WITH(function, INQ), CASE_WITH(function, TIMESTAMP), CASE_WITH(function, TIMESTAMPNS),                    \
		CASE_WITH(function, TIMESTAMPING)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_FOR_EACH_OPTION(set_on_the_ring),
		CASES_FOR_EACH_OPTION(set_on_the_listener),
		CASES_FOR_EACH_OPTION(set_on_a_listener_before_exec),
		CASE(without_one_an_inherited_listeners_connection_moves),
	};
	if (argc == 3 && strcmp(argv[1], AFTER_EXEC) == 0)
		serve_after_exec(argv[2][0] - '0');
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

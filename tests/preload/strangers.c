/* Another user who finds a connection's meeting name gets nothing, and stalls nothing. Each case has a network
 * namespace of its own, so the only name that it can find is its own connection's. */
#include "preload/harness/suite.h"

#include <stdio.h>
#include <sys/un.h>

enum { VISITS = 20, ROUNDS = 600 };
enum { SILENT, TALKATIVE };
enum { WITH_ROOM, WITH_A_FULL_QUEUE };

struct meeting {
	struct sockaddr_un address;
	socklen_t length;
	int type;
};

static bool find_meeting(struct meeting *meeting)
{
	enum { TYPE_COLUMN = 4 };
	char line[256], *name = NULL;
	FILE *sockets = fopen("/proc/self/net/unix", "re");
	assert_non_null(sockets);
	while (!name && fgets(line, sizeof line, sockets))
		name = strstr(line, "@shunt/");
	fclose(sockets);
	if (!name)
		return false;
	size_t length = strcspn(name, "\n");
	*meeting = (struct meeting){ { .sun_family = AF_UNIX }, offsetof(struct sockaddr_un, sun_path) + length, 0 };
	memcpy(meeting->address.sun_path + 1, name + 1, length - 1);
	char *at = strchr(line, ':') + 1;
	for (int column = 0; column < TYPE_COLUMN; column++)
		meeting->type = (int)strtol(at, &at, 16);
	return true;
}

static struct pair open_secluded_pair(void)
{
	skip_without_another_user();
	enter_private_network();
	return open_cold_pair();
}

/* Only the client makes calls, so it waits there. */
static struct meeting come_to_meeting(struct pair pair)
{
	struct meeting meeting;
	eventually((expect_nothing_to_read(pair.client), find_meeting(&meeting)));
	return meeting;
}

static pid_t fork_stranger(struct pair pair)
{
	pid_t pid = fork_child();
	if (pid == 0) {
		close_pair(pair);
		become_another_user();
	}
	return pid;
}

/* A descriptor cannot come without a byte. */
static void expect_nothing_from(int fd)
{
	assert_true(recv(fd, &(char){ 0 }, 1, MSG_DONTWAIT) <= 0);
}

static void a_visitor_gets_nothing(int manner)
{
	struct pair pair = open_secluded_pair();
	struct gate visiting = new_gate(), finished = new_gate();
	pid_t stranger = fork_stranger(pair);
	if (stranger == 0) {
		int visits[VISITS], admitted = 0;
		struct meeting meeting;
		eventually(find_meeting(&meeting));
		for (int i = 0; i < VISITS; i++) {
			visits[i] = assert_ok(socket(AF_UNIX, meeting.type | SOCK_NONBLOCK, 0));
			admitted += connect(visits[i], (struct sockaddr *)&meeting.address, meeting.length) == 0;
			if (manner == TALKATIVE)
				send(visits[i], pattern_at(0), PING_SIZE, 0);
		}
		assert_true(admitted > 0);
		open_gate(visiting);
		pass_gate(finished);
		for (int i = 0; i < VISITS; i++)
			expect_nothing_from(visits[i]);
		exit_child();
	}
	come_to_meeting(pair);
	pass_gate(visiting);
	for (int round = 0; round < ROUNDS; round++)
		expect_working(pair);
	warm_up(pair);
	open_gate(finished);
	expect_success(stranger);
}

static void hold(const struct meeting *meeting, int manner, struct gate holding, struct gate finished)
{
	int listener = assert_ok(socket(AF_UNIX, meeting->type | SOCK_NONBLOCK, 0)), visits = 0;
	eventually(bind(listener, (const struct sockaddr *)&meeting->address, meeting->length) == 0);
	assert_ok(listen(listener, manner == WITH_ROOM ? VISITS : 0));
	open_gate(holding);
	pass_gate(finished);
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; visits++)
		expect_nothing_from(fd);
	assert_true(visits > 0);
}

/* The name is free once the first meeting is over, and the stranger has it by the second. */
static void a_squatter_gets_nothing(int manner)
{
	struct pair pair = open_secluded_pair();
	struct meeting meeting = come_to_meeting(pair);
	struct gate holding = new_gate(), finished = new_gate();
	warm_up(pair);
	pid_t stranger = fork_stranger(pair);
	if (stranger == 0) {
		hold(&meeting, manner, holding, finished);
		exit_child();
	}
	pass_gate(holding);
	uint64_t before = tcp_bytes_received(pair.server);
	send_text(pair.client, "unread");
	eventually(tcp_bytes_received(pair.server) > before);
	expect_text(pair.server, "unread");
	for (int round = 0; round < ROUNDS; round++)
		expect_working(pair);
	open_gate(finished);
	expect_success(stranger);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(a_visitor_gets_nothing, SILENT),
		CASE_WITH(a_visitor_gets_nothing, TALKATIVE),
		CASE_WITH(a_squatter_gets_nothing, WITH_ROOM),
		CASE_WITH(a_squatter_gets_nothing, WITH_A_FULL_QUEUE),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

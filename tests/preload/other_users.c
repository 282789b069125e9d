/* Another user who finds a connection's discovery name gets nothing, and stalls nothing. Each case has a network
 * namespace of its own, so the only name that it can find is its own connection's. */
#include "preload/harness/suite.h"

#include <stdio.h>
#include <sys/un.h>

enum { CONNECTIONS = 20, ROUNDS = 600 };
enum { SILENT, TALKATIVE };
enum { WITH_ROOM, WITH_A_FULL_QUEUE };

struct discovery_name {
	struct sockaddr_un address;
	socklen_t length;
	int type;
};

static bool find_discovery_name(struct discovery_name *discovery_name)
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
	*discovery_name = (struct discovery_name){ { .sun_family = AF_UNIX },
		                                   offsetof(struct sockaddr_un, sun_path) + length,
		                                   0 };
	memcpy(discovery_name->address.sun_path + 1, name + 1, length - 1);
	char *at = strchr(line, ':') + 1;
	for (int column = 0; column < TYPE_COLUMN; column++)
		discovery_name->type = (int)strtol(at, &at, 16);
	return true;
}

static struct pair open_pair_in_own_network(void)
{
	skip_without_another_user();
	enter_private_network();
	return open_cold_pair();
}

/* Only the client makes calls, so it waits there. */
static struct discovery_name begin_discovery(struct pair pair)
{
	struct discovery_name discovery_name;
	eventually((expect_nothing_to_read(pair.client), find_discovery_name(&discovery_name)));
	return discovery_name;
}

static pid_t fork_other_user(struct pair pair)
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

static void another_user_that_connects_gets_nothing(int manner)
{
	struct pair pair = open_pair_in_own_network();
	struct gate connected = new_gate(), finished = new_gate();
	pid_t other_user = fork_other_user(pair);
	if (other_user == 0) {
		int connections[CONNECTIONS], admitted = 0;
		struct discovery_name discovery_name;
		eventually(find_discovery_name(&discovery_name));
		for (int i = 0; i < CONNECTIONS; i++) {
			connections[i] = assert_ok(socket(AF_UNIX, discovery_name.type | SOCK_NONBLOCK, 0));
			admitted += connect(connections[i], (struct sockaddr *)&discovery_name.address,
			                    discovery_name.length) == 0;
			if (manner == TALKATIVE)
				send(connections[i], pattern_at(0), PING_SIZE, 0);
		}
		assert_true(admitted > 0);
		open_gate(connected);
		pass_gate(finished);
		for (int i = 0; i < CONNECTIONS; i++)
			expect_nothing_from(connections[i]);
		exit_child();
	}
	begin_discovery(pair);
	pass_gate(connected);
	for (int round = 0; round < ROUNDS; round++)
		expect_working(pair);
	warm_up(pair);
	open_gate(finished);
	expect_success(other_user);
}

static void hold(const struct discovery_name *discovery_name, int manner, struct gate holding, struct gate finished)
{
	int listener = assert_ok(socket(AF_UNIX, discovery_name->type | SOCK_NONBLOCK, 0)), connections = 0;
	eventually(bind(listener, (const struct sockaddr *)&discovery_name->address, discovery_name->length) == 0);
	assert_ok(listen(listener, manner == WITH_ROOM ? CONNECTIONS : 0));
	open_gate(holding);
	pass_gate(finished);
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; connections++)
		expect_nothing_from(fd);
	assert_true(connections > 0);
}

/* The name is free once the first handshake is over, and the other user has taken it by the second. */
static void a_squatter_gets_nothing(int manner)
{
	struct pair pair = open_pair_in_own_network();
	struct discovery_name discovery_name = begin_discovery(pair);
	struct gate holding = new_gate(), finished = new_gate();
	warm_up(pair);
	pid_t other_user = fork_other_user(pair);
	if (other_user == 0) {
		hold(&discovery_name, manner, holding, finished);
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
	expect_success(other_user);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE_WITH(another_user_that_connects_gets_nothing, SILENT),
		CASE_WITH(another_user_that_connects_gets_nothing, TALKATIVE),
		CASE_WITH(a_squatter_gets_nothing, WITH_ROOM),
		CASE_WITH(a_squatter_gets_nothing, WITH_A_FULL_QUEUE),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

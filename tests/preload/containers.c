/* The two ends need share only a network namespace. */
#include "preload/harness/suite.h"

#include <sched.h>
#include <sys/mount.h>

enum { CONTAINER = CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS };

static void skip_without_namespaces(int flags)
{
	pid_t child = fork_child();
	if (child == 0)
		_exit(!enter_namespaces(flags));
	if (reap_child(child, wait_limit_ms()) != 0)
		skip_for_lack_of("namespaces");
}

static void expect_upgrade_with(void (*prepare)(void))
{
	struct peer peer = start_warm_peer(prepare, echo_until_end);
	ping(peer.fd, 20);
	expect_on_ring(peer.fd);
	finish_peer(peer);
}

static void the_peer_is_another_user(void)
{
	skip_without_another_user();
	expect_upgrade_with(become_another_user);
}

/* Returns as process 1, with no usable /dev/shm. */
static void enter_container(void)
{
	assert_true(enter_namespaces(CONTAINER));
	assert_ok(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL));
	assert_ok(mount("none", "/dev/shm", "tmpfs", MS_RDONLY, NULL));
	pid_t first = fork_child();
	if (first == 0)
		return;
	expect_success(first);
	exit_child();
}

static void the_peer_is_in_a_container(void)
{
	skip_without_namespaces(CONTAINER);
	expect_upgrade_with(enter_container);
}

static void enter_container_as_another_user(void)
{
	enter_container();
	become_another_user();
}

static void the_peer_is_another_user_in_a_container(void)
{
	skip_without_another_user();
	skip_without_namespaces(CONTAINER);
	expect_upgrade_with(enter_container_as_another_user);
}

static void enter_user_namespace(void)
{
	assert_true(enter_namespaces(CLONE_NEWUSER));
}

/* There every user reads as the same one, so the peer cannot tell who it would be trusting. */
static void a_peer_that_can_name_no_user_stays_on_tcp(void)
{
	skip_under_thread_sanitizer("a process with its thread cannot enter a user namespace");
	skip_without_namespaces(CLONE_NEWUSER);
	struct peer peer = start_peer(enter_user_namespace, echo_until_end);
	ping(peer.fd, 300);
	assert_int_equal(tcp_bytes_received(peer.fd), 300 * PING_SIZE);
	finish_peer(peer);
}

static void drop_privileges_and_echo(int fd)
{
	become_another_user();
	echo(fd);
}

static void the_peer_changes_user_while_on_the_ring(void)
{
	skip_without_another_user();
	struct peer peer = start_warm_peer(NULL, drop_privileges_and_echo);
	ping(peer.fd, 300);
	finish_peer(peer);
}

static struct pair open_pair_at_fixed_ports(void)
{
	struct address from = parse_address("127.0.0.1", 4000), to = parse_address("127.0.0.1", 5000);
	enter_private_network();
	int listener = assert_ok(socket(AF_INET, SOCK_STREAM, 0)), client = assert_ok(socket(AF_INET, SOCK_STREAM, 0));
	assert_ok(bind(listener, &to.any, to.length));
	assert_ok(bind(client, &from.any, from.length));
	assert_ok(listen(listener, 1));
	return join(client, listener);
}

static void the_same_addresses_in_two_networks_do_not_mix(void)
{
	skip_without_namespaces(CLONE_NEWNET);
	struct gate sent = new_gate(), both_sent = new_gate();
	pid_t child = fork_child();
	struct pair pair = open_pair_at_fixed_ports();
	const char *text = child ? "parent" : "child";
	send_by_ring(pair.client, text);
	open_gate(child ? both_sent : sent);
	pass_gate(child ? sent : both_sent);
	expect_text(pair.server, text);
	expect_nothing_to_read(pair.server);
	if (child == 0)
		exit_child();
	expect_success(child);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(the_peer_is_another_user),
		CASE(the_peer_is_in_a_container),
		CASE(the_peer_is_another_user_in_a_container),
		CASE(a_peer_that_can_name_no_user_stays_on_tcp),
		CASE(the_peer_changes_user_while_on_the_ring),
		CASE(the_same_addresses_in_two_networks_do_not_mix),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

/* No wake-up is lost, wherever a message falls between a waiter's spin and its sleep. A lost one hangs the case. */
#include "support/suite.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum { LONGEST_DELAY_NS = 150000 };

static int64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void random_delay(struct random *random)
{
	int64_t until = now_ns() + (int64_t)random_below(random, LONGEST_DELAY_NS);
	while (now_ns() < until)
		continue;
}

static long echo_after_delays(int fd)
{
	struct random random = random_start(1);
	long rounds = 0;
	for (; assert_ok(receive_byte(fd)) == 1; rounds++) {
		random_delay(&random);
		send_text(fd, "x");
	}
	return rounds;
}

static void every_reply_wakes_the_waiter(int kind)
{
	struct pair pair = open_pair();
	struct task *server = start_task(echo_after_delays, pair.server);
	int rounds = scaled(1000, 50000);
	for (int round = 0; round < rounds; round++) {
		send_text(pair.client, "x");
		assert_int_equal(input_wait(kind)(pair.client), 1);
		assert_int_equal(receive_byte(pair.client), 1);
	}
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(finish_task(server), rounds);
}

static void every_reply_wakes_a_waiter_that_never_spins(int kind)
{
	skip_on("kernel", "it has no spin to turn off");
	setenv("SHUNT_SPIN", "0", 1);
	every_reply_wakes_the_waiter(kind);
}

static long read_after_delays(int fd)
{
	struct random random = random_start(1);
	char bytes[32 * KIB];
	long total = 0;
	for (int count; (count = assert_ok(net.recv(fd, bytes, random_size(&random, sizeof bytes), 0))) > 0;
	     total += count)
		random_delay(&random);
	return total;
}

static void room_wakes_the_writer(int kind)
{
	struct pair pair = open_tight_pair();
	struct task *reader = start_task(read_after_delays, pair.server);
	long sent = 0;
	set_nonblocking(pair.client, true);
	while (sent < scaled(4 * KIB, 128 * KIB) * (long)KIB) {
		assert_int_equal(room_wait(kind)(pair.client), 1);
		sent += assert_ok(send_beyond_buffers(pair.client));
	}
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(finish_task(reader), sent);
}

static long cpu_ms_for_pings(int rounds, const char *spin_us)
{
	setenv("SHUNT_SPIN", spin_us, 1);
	struct pair pair = open_pair();
	struct task *server = start_task(echo, pair.server);
	ping(pair.client, rounds);
	assert_ok(net.shutdown(pair.client, SHUT_WR));
	assert_int_equal(finish_task(server), rounds * PING_SIZE);
	return cpu_used_ms();
}

/* Were each wait to spin to its limit while the peer cannot run, every round would burn two whole spins.
 * The limit is shorter than a time slice. A child that never spins shows what the real work costs. */
static void two_ends_on_one_core_do_not_spin_against_each_other(void)
{
	enum { ROUNDS = 3000, SPIN_MS = 1 };
	cpu_set_t core;
	CPU_ZERO(&core);
	CPU_SET(sched_getcpu(), &core);
	assert_ok(sched_setaffinity(0, sizeof core, &core));
	long *work = shared_memory(sizeof *work);
	pid_t child = fork_child();
	if (child == 0) {
		*work = cpu_ms_for_pings(ROUNDS, "0");
		exit_child();
	}
	expect_success(child);
	assert_in_range(cpu_ms_for_pings(ROUNDS, "1000"), 0, *work + (long)ROUNDS * SPIN_MS / 2 * timeout_factor());
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_IN_SLEEPS(every_reply_wakes_the_waiter),
		CASES_IN_SLEEPS(every_reply_wakes_a_waiter_that_never_spins),
		CASES_IN_MULTIPLEXERS(room_wakes_the_writer),
		CASE(two_ends_on_one_core_do_not_spin_against_each_other),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

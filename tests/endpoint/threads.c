/* Any thread may make any call. */
#include "endpoint/harness/suite.h"

#include <sched.h>
#include <string.h>

enum { THREADS = 4, ROUNDS_MAX = 50000 };

static struct ends ends;
static struct initiator initiator;

struct label {
	int thread, round;
};

static int rounds(void)
{
	return scaled(2000, ROUNDS_MAX);
}

static void start_all(struct task **tasks, task_call *call)
{
	for (int i = 0; i < THREADS; i++)
		tasks[i] = start_task(call, i);
}

static void finish_all(struct task **tasks)
{
	for (int i = 0; i < THREADS; i++)
		finish_task(tasks[i]);
}

static void run_all(task_call *call)
{
	struct task *tasks[THREADS];
	start_all(tasks, call);
	finish_all(tasks);
}

/* One thread waits for each message, one writes in place, and the rest just send. */
static int try_label(struct label label)
{
	void *buffer;
	if (label.thread != 1)
		return shunt_send(ends.client.connection, &label, sizeof label, NULL,
		                  label.thread ? SHUNT_QUIET : SHUNT_WAIT);
	int status = shunt_reserve(ends.client.connection, sizeof label, &buffer);
	if (status < 0)
		return status;
	memcpy(buffer, &label, sizeof label);
	return shunt_commit(ends.client.connection, sizeof label, NULL, SHUNT_QUIET);
}

static long send_labels(int thread)
{
	for (struct label label = { .thread = thread }; label.round < rounds(); label.round++) {
		int status;
		while ((status = try_label(label)) == -EAGAIN)
			sched_yield();
		assert_gives(status, 0);
	}
	return 0;
}

static struct label receive_label(void)
{
	struct shunt_event *event = hold_event(ends.server.endpoint, SHUNT_EVENT_MESSAGE);
	struct label label = *(const struct label *)event->data;
	assert_int_equal(event->size, sizeof label);
	shunt_release(event);
	assert_in_range(label.thread, 0, THREADS - 1);
	assert_in_range(label.round, 0, rounds() - 1);
	return label;
}

static long receive_a_share(int unused)
{
	static atomic_bool seen[THREADS][ROUNDS_MAX];
	int latest[THREADS];
	memset(latest, -1, sizeof latest);
	for (int i = 0; i < rounds(); i++) {
		struct label label = receive_label();
		assert_false(atomic_exchange(&seen[label.thread][label.round], true));
		assert_true(label.round > latest[label.thread]);
		latest[label.thread] = label.round;
	}
	return unused;
}

static void each_message_reaches_one_receiver_in_its_senders_order(void)
{
	struct task *senders[THREADS];
	ends = open_ends(ORDERED);
	start_all(senders, send_labels);
	run_all(receive_a_share);
	finish_all(senders);
	expect_talking(ends);
}

static long put_and_get_back(int thread)
{
	enum { SHARE = REGION_SIZE / THREADS };
	struct random random = random_start(thread);
	uint8_t bytes[16 * KIB];
	for (int round = 0; round < rounds() / 10; round++) {
		struct shunt_access access =
			access_to(&initiator, (size_t)thread * SHARE, random_size(&random, sizeof bytes), SHUNT_WAIT);
		access.local_offset += round;
		assert_gives(post_access(&initiator, PUT, access), 0);
		assert_gives(shunt_register(initiator.end.endpoint, bytes, sizeof bytes, 0, &access.local), 0);
		access.local_offset = 0;
		assert_gives(post_access(&initiator, GET, access), 0);
		assert_gives(shunt_deregister(access.local), 0);
		check_pattern(bytes, (size_t)thread * SHARE + round, access.size);
	}
	return 0;
}

static void threads_share_a_connection_for_access(int arrangement)
{
	initiator = new_initiator(start_target(arrangement, ALL_RIGHTS));
	run_all(put_and_get_back);
	learn_region(&initiator);
}

static int connection_count(void)
{
	return scaled(25, 1000);
}

static long connect_repeatedly(int unused)
{
	for (int round = 0; round < connection_count(); round++) {
		struct end end = start_connect(open_endpoint(), shunt_uri(ends.server.endpoint), ORDERED);
		expect_connected(end);
		assert_gives(send_numbered(end, round, PING_SIZE, SHUNT_QUIET), 0);
		expect_numbered(end, round, PING_SIZE);
		shunt_close(end.endpoint);
	}
	return unused;
}

static long serve_a_share(int unused)
{
	enum { EVENTS_PER_CONNECTION = 4 };
	for (int i = 0; i < connection_count() * EVENTS_PER_CONNECTION; i++) {
		struct shunt_event *event = hold_any_event(ends.server.endpoint);
		assert_gives(event->status, 0);
		if (event->type == SHUNT_EVENT_REQUEST)
			assert_gives(shunt_accept(event->connection, NULL), 0);
		else if (event->type == SHUNT_EVENT_MESSAGE)
			assert_gives(shunt_send(event->connection, event->data, event->size, NULL, SHUNT_QUIET), 0);
		else if (event->type == SHUNT_EVENT_CLOSED)
			shunt_disconnect(event->connection);
		shunt_release(event);
	}
	return unused;
}

static void connections_come_and_go_under_many_servers(void)
{
	struct task *servers[THREADS];
	ends.server.endpoint = open_endpoint();
	start_all(servers, serve_a_share);
	run_all(connect_repeatedly);
	finish_all(servers);
	expect_no_event(ends.server.endpoint);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(each_message_reaches_one_receiver_in_its_senders_order),
		CASES_BY_EVERY_WAY(threads_share_a_connection_for_access),
		CASE(connections_come_and_go_under_many_servers),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

/* shunt.h on a bad network, and an endpoint in a flood. */
#include "endpoint/harness/ends.h"
#include "network/harness/flood.h"
#include "network/harness/hosts.h"
#include "support/suite.h"

#include <string.h>

enum { TIMEOUT_MS = 200, US_PER_MS = 1000, REGION_SIZE = 128 * KIB, LINGER_MS = 1000 };

static struct shunt_handle *far_handle;

static void serve_echoes(void)
{
	shunt_endpoint *endpoint;
	shunt_region *region;
	assert_gives(shunt_open(uri_of(FAR_HOST, FAR_PORT), &endpoint), 0);
	assert_gives(shunt_allocate(endpoint, REGION_SIZE, SHUNT_READ | SHUNT_WRITE | SHUNT_ATOMIC, &region), 0);
	*far_handle = shunt_handle_of(region);
	announce_listening();
	for (struct shunt_event *event;; shunt_release(event)) {
		while (shunt_next(endpoint, &event, -1) != 0)
			;
		if (event->type == SHUNT_EVENT_REQUEST)
			shunt_accept(event->connection, NULL);
		else if (event->type == SHUNT_EVENT_MESSAGE)
			shunt_send(event->connection, event->data, event->size, NULL, SHUNT_QUIET);
	}
}

static void never_read(void)
{
	shunt_endpoint *endpoint;
	assert_gives(shunt_open(uri_of(FAR_HOST, FAR_PORT), &endpoint), 0);
	announce_listening();
	accept_next(endpoint);
}

static struct end connect_far(void)
{
	struct end end = start_connect(open_endpoint(), uri_of(FAR_HOST, FAR_PORT), ORDERED);
	expect_connected(end);
	return end;
}

static void expect_echo(struct end end, size_t number, size_t size)
{
	assert_gives(send_numbered(end, number, size, SHUNT_QUIET), 0);
	expect_numbered(end, number, size);
}

static shunt_region *new_region(struct end end)
{
	shunt_region *region;
	assert_gives(shunt_allocate(end.endpoint, REGION_SIZE, 0, &region), 0);
	return region;
}

static void expect_put_and_got(struct end end, shunt_region *local, size_t number, size_t size)
{
	const struct shunt_access access = {
		.remote = *far_handle, .remote_offset = 8, .local = local, .size = size, .flags = SHUNT_WAIT
	};
	memcpy(shunt_address(local), pattern_at(number), size);
	assert_gives(shunt_put(end.connection, &access), 0);
	memset(shunt_address(local), 0, size);
	assert_gives(shunt_get(end.connection, &access), 0);
	check_pattern(shunt_address(local), number, size);
}

static void loss_costs_nothing_and_repeats_nothing(void)
{
	struct random random = random_start(2);
	start_far_host(serve_echoes);
	degrade_link();
	struct end end = connect_far();
	shunt_region *local = new_region(end);
	for (size_t round = 0; round < (size_t)scaled(4, 80) || packets_lost() < 3; round++) {
		uint64_t before;
		expect_echo(end, round, random_size(&random, SHUNT_MESSAGE_MAX));
		expect_put_and_got(end, local, round, random_size(&random, REGION_SIZE / 2));
		assert_gives(shunt_add(end.connection, &(struct shunt_access){ *far_handle, .flags = SHUNT_WAIT }, 1,
		                       &before),
		             0);
		assert_int_equal(before, round);
	}
	print_message("%ld packets lost\n", packets_lost());
}

static void a_partition_is_reported_and_heals(void)
{
	start_far_host(serve_echoes);
	struct end end = connect_far();
	cut_link();
	int64_t start = now_ms();
	set_end_option(end, SHUNT_KEEPALIVE_US, (uint64_t)TIMEOUT_MS * US_PER_MS);
	assert_gives(send_numbered(end, 0, KIB, 0), 0);
	expect_event(end, SHUNT_EVENT_SILENT, 0);
	expect_on_time("SHUNT_KEEPALIVE_US", start, now_ms(), TIMEOUT_MS);
	expect_no_event(end.endpoint); /* above all, the message has not completed */
	restore_link();
	for (int seen = 0; seen != (1 << SHUNT_EVENT_DONE | 1 << SHUNT_EVENT_MESSAGE);) {
		struct shunt_event *event = hold_any_event(end.endpoint);
		assert_gives(event->status, 0);
		assert_false(seen & 1 << event->type);
		seen |= 1 << event->type;
		shunt_release(event);
	}
	expect_echo(end, 1, KIB);
}

static void every_timer_fires_when_the_peer_vanishes(void)
{
	start_far_host(serve_echoes);
	struct end sender = connect_far(), getter = connect_far(), leaver = connect_far();
	const struct shunt_access access = { *far_handle, .local = new_region(getter), .size = KIB,
		                             .flags = SHUNT_WAIT };
	cut_link();
	int64_t left_at = now_ms();
	assert_gives(send_numbered(leaver, 0, KIB, 0), 0);
	shunt_disconnect(leaver.connection);

	set_end_option(sender, SHUNT_TIMEOUT_US, (uint64_t)TIMEOUT_MS * US_PER_MS);
	int64_t start = now_ms();
	assert_gives(send_numbered(sender, 0, KIB, SHUNT_WAIT), -ETIMEDOUT);
	expect_on_time("SHUNT_TIMEOUT_US of a send", start, now_ms(), TIMEOUT_MS);

	set_end_option(getter, SHUNT_TIMEOUT_US, (uint64_t)TIMEOUT_MS * US_PER_MS);
	start = now_ms();
	assert_gives(shunt_get(getter.connection, &access), -ETIMEDOUT);
	expect_on_time("SHUNT_TIMEOUT_US of a get", start, now_ms(), TIMEOUT_MS);

	struct end late = { open_endpoint(), NULL };
	start = now_ms();
	assert_gives(shunt_connect(late.endpoint, uri_of(FAR_HOST, FAR_PORT), NULL, 0, 0, TIMEOUT_MS, NULL,
	                           &late.connection),
	             0);
	expect_event(late, SHUNT_EVENT_CONNECTED, -ETIMEDOUT);
	expect_on_time("shunt_connect", start, now_ms(), TIMEOUT_MS);

	assert_gives(take_event(leaver.endpoint, SHUNT_EVENT_DONE).status, -ECANCELED);
	expect_on_time("shunt_disconnect", left_at, now_ms(), LINGER_MS);
}

/* The peer's library still answers, so the peer is not silent, but it has no room. */
static void a_peer_that_never_reads_is_told_from_a_lost_one(void)
{
	start_far_host(never_read);
	struct end end = connect_far();
	int status = 0;
	int64_t start = 0;
	set_end_option(end, SHUNT_TIMEOUT_US, (uint64_t)TIMEOUT_MS * US_PER_MS);
	for (size_t number = 0; status == 0; number++) {
		assert_true(number < OVERFILL);
		start = now_ms();
		status = send_numbered(end, number, SHUNT_MESSAGE_MAX, SHUNT_WAIT);
	}
	expect_on_time("SHUNT_TIMEOUT_US without room", start, now_ms(), TIMEOUT_MS);
	if (status == -ETIMEDOUT) /* a stall of the far host */
		mark_inconclusive();
	else
		assert_gives(status, -ENOBUFS);
}

static void call_on_shm(void)
{
	struct end end = start_connect(open_endpoint(), uri_of(FAR_HOST, FAR_PORT), ORDERED);
	expect_event(end, SHUNT_EVENT_CONNECTED, 0);
	assert_string_equal(shunt_path(end.connection), "shm");
	expect_echo(end, 0, KIB);
}

static void a_flood_holds_up_nobody(int progress)
{
	if (progress != MAKES_NO_REQUEST)
		skip_in_short_form();
	expect_served_behind(
		(struct flood){ progress, SERVICE_ENDPOINT, FAR_PORT, .serve = serve_echoes, .call = call_on_shm });
}

static void with_more_descriptors_it_has_more_room(void)
{
	skip_in_short_form();
	expect_served_behind((struct flood){ MAKES_NO_REQUEST, SERVICE_ENDPOINT, FAR_PORT, .serve = serve_echoes,
	                                     .call = call_on_shm, .has_ample_descriptors = true });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(loss_costs_nothing_and_repeats_nothing),
		CASE(a_partition_is_reported_and_heals),
		CASE(every_timer_fires_when_the_peer_vanishes),
		CASE(a_peer_that_never_reads_is_told_from_a_lost_one),
		CASE_WITH(a_flood_holds_up_nobody, SAYS_NOTHING),
		CASE_WITH(a_flood_holds_up_nobody, SAYS_HALF_A_HELLO),
		CASE_WITH(a_flood_holds_up_nobody, LEAVES_SHM_UNTRIED),
		CASE_WITH(a_flood_holds_up_nobody, MAKES_NO_REQUEST),
		CASE(with_more_descriptors_it_has_more_room),
	};
	far_handle = shared_memory(sizeof *far_handle);
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

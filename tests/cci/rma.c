/* Registration, reads and writes. */
#include "support/ends.h"

enum { SIZE = 300 * KIB, BOTH = CCI_FLAG_READ | CCI_FLAG_WRITE };

/* The client's memory starts as the pattern from 0, and the server's as the pattern from SIZE. */
struct fixture {
	struct end client, server;
	uint8_t *near, *far;
	cci_rma_handle_t *local, *remote;
};

static cci_rma_handle_t *register_memory(cci_endpoint_t *endpoint, void *memory, int flags)
{
	cci_rma_handle_t *handle;
	assert_success(cci_rma_register(endpoint, memory, SIZE, flags, &handle));
	return handle;
}

static struct fixture open_fixture(int attribute, int rights)
{
	static uint8_t near[SIZE], far[SIZE];
	struct ends ends = open_ends(attribute);
	memcpy(near, pattern_at(0), SIZE);
	memcpy(far, pattern_at(SIZE), SIZE);
	cci_rma_handle_t *local = register_memory(ends.client.endpoint, near, 0);
	return (struct fixture){ ends.client, ends.server, near,
		                 far,         local,       register_memory(ends.server.endpoint, far, rights) };
}

/* With no message. */
static int access_at(const struct fixture *fixture, uint64_t local_offset, uint64_t remote_offset, uint64_t size,
                     int flags)
{
	return cci_rma(fixture->client.connection, NULL, 0, fixture->local, local_offset, fixture->remote,
	               remote_offset, size, CONTEXT(1), flags);
}

/* Memory that began as the pattern from `origin` differs only in this range. */
static void expect_patched(const uint8_t *memory, size_t origin, size_t start, size_t size, size_t source)
{
	check_pattern(memory, origin, start);
	check_pattern(memory + start, source, size);
	check_pattern(memory + start + size, origin + start + size, SIZE - start - size);
}

static void expect_untouched(const struct fixture *fixture)
{
	check_pattern(fixture->near, 0, SIZE);
	check_pattern(fixture->far, SIZE, SIZE);
}

static void a_write_lands_before_its_message(int reliable_attribute)
{
	struct fixture fixture = open_fixture(reliable_attribute, CCI_FLAG_WRITE);
	assert_success(cci_rma(fixture.client.connection, "done", 4, fixture.local, 3, fixture.remote, 11, SIZE - 20,
	                       CONTEXT(2), CCI_FLAG_WRITE));
	expect_message(fixture.server, "done", 4);
	expect_completion(fixture.client, CONTEXT(2), CCI_SUCCESS);
	expect_patched(fixture.far, SIZE, 11, SIZE - 20, 3);
}

static void a_read_tells_its_target(int reliable_attribute)
{
	struct fixture fixture = open_fixture(reliable_attribute, CCI_FLAG_READ);
	assert_success(cci_rma(fixture.client.connection, "", 0, fixture.local, 5, fixture.remote, 13, SIZE - 20,
	                       CONTEXT(3), CCI_FLAG_READ));
	expect_message(fixture.server, "", 0);
	expect_completion(fixture.client, CONTEXT(3), CCI_SUCCESS);
	expect_patched(fixture.near, 0, 5, SIZE - 20, SIZE + 13);
}

static void blocking_and_silent_accesses_make_no_event(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	assert_success(access_at(&fixture, 0, 7, 100, CCI_FLAG_WRITE | CCI_FLAG_SILENT | CCI_FLAG_NO_COPY));
	assert_success(access_at(&fixture, 1000, 7, 100, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
	expect_patched(fixture.near, 0, 1000, 100, 0);
	expect_no_event(fixture.client.endpoint);
	expect_no_event(fixture.server.endpoint);
}

/* Without the fence, the write would take its bytes before the read had brought them. */
static void a_fence_waits_for_earlier_accesses(int reliable_attribute)
{
	struct fixture fixture = open_fixture(reliable_attribute, BOTH);
	assert_success(access_at(&fixture, 0, 0, SIZE / 2, CCI_FLAG_READ | CCI_FLAG_SILENT));
	assert_success(access_at(&fixture, 0, SIZE / 2, SIZE / 2, CCI_FLAG_WRITE | CCI_FLAG_FENCE));
	expect_completion(fixture.client, CONTEXT(1), CCI_SUCCESS);
	assert_success(cci_rma_deregister(fixture.server.endpoint, fixture.remote));
	expect_patched(fixture.far, SIZE, SIZE / 2, SIZE / 2, SIZE);
}

static void a_remote_handle_may_lie_anywhere(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	_Alignas(8) char message[1 + sizeof(cci_rma_handle_t)];
	fixture.remote = memcpy(message + 1, fixture.remote, sizeof *fixture.remote);
	assert_success(access_at(&fixture, SIZE - 1, 0, 1, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
	expect_patched(fixture.near, 0, SIZE - 1, 1, SIZE);
}

/* However the outcome is asked for. The message does not go. */
static void expect_bad_handle(const struct fixture *fixture, uint64_t remote_offset, int direction)
{
	assert_success(cci_rma(fixture->client.connection, "no", 2, fixture->local, 0, fixture->remote, remote_offset,
	                       16, CONTEXT(4), direction));
	expect_completion(fixture->client, CONTEXT(4), CCI_ERR_RMA_HANDLE);
	assert_success(access_at(fixture, 0, remote_offset, 16, direction | CCI_FLAG_SILENT));
	expect_completion(fixture->client, CONTEXT(1), CCI_ERR_RMA_HANDLE);
	assert_status(access_at(fixture, 0, remote_offset, 16, direction | CCI_FLAG_BLOCKING), CCI_ERR_RMA_HANDLE);
	expect_untouched(fixture);
	expect_ends_working((struct ends){ fixture->client, fixture->server });
}

static void a_range_outside_the_region_changes_nothing(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	expect_bad_handle(&fixture, SIZE - 15, CCI_FLAG_WRITE);
	expect_bad_handle(&fixture, UINT64_MAX - 7, CCI_FLAG_READ);
}

static void a_missing_right_changes_nothing(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, CCI_FLAG_READ);
	expect_bad_handle(&fixture, 0, CCI_FLAG_WRITE);
	fixture.remote = register_memory(fixture.server.endpoint, fixture.far, CCI_FLAG_WRITE);
	expect_bad_handle(&fixture, 0, CCI_FLAG_READ);
	fixture.remote = register_memory(fixture.server.endpoint, fixture.far, 0);
	expect_bad_handle(&fixture, 0, CCI_FLAG_WRITE);
}

static void a_stale_forged_or_foreign_handle_changes_nothing(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	struct cci_rma_handle copy = *fixture.remote;
	assert_success(cci_rma_deregister(fixture.server.endpoint, fixture.remote));
	register_memory(fixture.server.endpoint, fixture.far, BOTH);
	fixture.remote = &copy;
	expect_bad_handle(&fixture, 0, CCI_FLAG_WRITE);
	memcpy(&copy, pattern_at(0), sizeof copy);
	expect_bad_handle(&fixture, 0, CCI_FLAG_WRITE);
	fixture.remote = register_memory(new_endpoint(), fixture.far, BOTH);
	expect_bad_handle(&fixture, 0, CCI_FLAG_WRITE);
}

static void a_wrong_access_fails_at_the_call(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH),
		       wrong[] = { fixture, fixture, fixture, fixture, fixture };
	assert_status(access_at(&fixture, 0, 0, 0, CCI_FLAG_WRITE), CCI_EINVAL);
	assert_status(access_at(&fixture, 0, 0, 1, 0), CCI_EINVAL);
	assert_status(access_at(&fixture, 0, 0, 1, BOTH), CCI_EINVAL);
	assert_status(access_at(&fixture, SIZE, 0, 1, CCI_FLAG_READ), CCI_EINVAL);
	assert_status(access_at(&fixture, UINT64_MAX, 0, 2, CCI_FLAG_WRITE | CCI_FLAG_BLOCKING), CCI_EINVAL);
	assert_status(cci_rma(fixture.client.connection, pattern_at(0), fixture.client.connection->max_send_size + 1,
	                      fixture.local, 0, fixture.remote, 0, 1, NULL, CCI_FLAG_WRITE),
	              CCI_EMSGSIZE);
	wrong[0].local = NULL;
	wrong[1].remote = NULL;
	wrong[2].local = fixture.remote;
	wrong[3].client.connection = NULL;
	wrong[4].client = join_ends(fixture.client.endpoint, fixture.server.endpoint, CCI_CONN_ATTR_UU).client;
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		assert_status(access_at(&wrong[i], 0, 0, 1, CCI_FLAG_WRITE), CCI_EINVAL);
	expect_no_event(fixture.client.endpoint);
	expect_untouched(&fixture);
}

static void a_wrong_registration_fails(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	cci_rma_handle_t *handle;
	assert_status(cci_rma_register(fixture.client.endpoint, NULL, 1, 0, &handle), CCI_EINVAL);
	assert_status(cci_rma_register(fixture.client.endpoint, fixture.near, 0, 0, &handle), CCI_EINVAL);
	assert_status(cci_rma_deregister(fixture.client.endpoint, NULL), CCI_EINVAL);
	assert_status(cci_rma_deregister(fixture.client.endpoint, fixture.remote), CCI_EINVAL);
}

static void a_method_number_grants_its_one_right(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, 1);
	cci_rma_handle_t *writable = fixture.remote;
	expect_bad_handle(&fixture, 0, CCI_FLAG_READ);
	fixture.remote = register_memory(fixture.server.endpoint, fixture.far, 2);
	expect_bad_handle(&fixture, 0, CCI_FLAG_WRITE);
	assert_success(access_at(&fixture, 0, 0, 1, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
	fixture.remote = writable;
	assert_success(access_at(&fixture, 0, 1, 1, CCI_FLAG_WRITE | CCI_FLAG_BLOCKING));
}

static void overlapping_registrations_stand_alone(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	cci_rma_handle_t *whole = fixture.remote;
	assert_success(
		cci_rma_register(fixture.server.endpoint, fixture.far + 101, 50, CCI_FLAG_READ, &fixture.remote));
	assert_success(cci_rma_deregister(fixture.server.endpoint, whole));
	assert_success(access_at(&fixture, 0, 10, 40, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
	expect_patched(fixture.near, 0, 0, 40, SIZE + 111);
}

static void a_completion_message_keeps_its_place_among_sends(void)
{
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RO, BOTH);
	assert_success(cci_send(fixture.client.connection, "1", 1, CONTEXT(1), 0));
	assert_success(cci_rma(fixture.client.connection, "2", 1, fixture.local, 0, fixture.remote, 0, SIZE, CONTEXT(2),
	                       CCI_FLAG_READ));
	assert_success(cci_send(fixture.client.connection, "3", 1, CONTEXT(3), 0));
	for (int i = 1; i <= 3; i++)
		expect_message(fixture.server, &"0123"[i], 1);
	for (int i = 1; i <= 3; i++)
		expect_completion(fixture.client, CONTEXT(i), CCI_SUCCESS);
}

enum { THREADS = 3, SLICE = SIZE / THREADS };

static struct fixture shared_fixture;

/* Out through one half of its slice and back into the other, under a registration of its own each time. */
static long echo_slice(int thread)
{
	struct fixture fixture = shared_fixture;
	size_t start = (size_t)thread * SLICE, half = SLICE / 2;
	for (int round = 0; round < scaled(30, 1000); round++) {
		fixture.local = register_memory(fixture.client.endpoint, fixture.near, 0);
		memcpy(fixture.near + start, pattern_at(start + round), half);
		assert_success(access_at(&fixture, start, start, half, CCI_FLAG_WRITE | CCI_FLAG_BLOCKING));
		assert_success(access_at(&fixture, start + half, start, half, CCI_FLAG_READ | CCI_FLAG_BLOCKING));
		check_pattern(fixture.near + start + half, start + round, half);
		assert_success(cci_rma_deregister(fixture.client.endpoint, fixture.local));
	}
	return 0;
}

/* Nothing calls the library for the server. */
static void threads_share_a_connection_to_an_idle_target(int reliable_attribute)
{
	struct task *tasks[THREADS];
	shared_fixture = open_fixture(reliable_attribute, BOTH);
	for (int i = 0; i < THREADS; i++)
		tasks[i] = start_task(echo_slice, i);
	for (int i = 0; i < THREADS; i++)
		finish_task(tasks[i]);
	expect_no_event(shared_fixture.client.endpoint);
}

/* CCI's rma_pipeline posts thousands before it fetches an event, and exits if one is refused. */
static void a_pipeline_may_be_as_deep_as_on_the_original(int direction)
{
	enum { DEPTH = 16384, PIECE = 16 };
	struct fixture fixture = open_fixture(CCI_CONN_ATTR_RU, BOTH);
	for (uint64_t at = 0; at < DEPTH * PIECE; at += PIECE)
		assert_success(access_at(&fixture, at, at, PIECE, direction));
	assert_status(access_at(&fixture, 0, 0, PIECE, direction), CCI_ENOBUFS);
	for (int i = 0; i < DEPTH; i++)
		expect_completion(fixture.client, CONTEXT(1), CCI_SUCCESS);
	assert_success(cci_rma_deregister(fixture.server.endpoint, fixture.remote));
	if (direction == CCI_FLAG_WRITE)
		expect_patched(fixture.far, SIZE, 0, DEPTH * PIECE, 0);
	else
		expect_patched(fixture.near, 0, 0, DEPTH * PIECE, SIZE);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASES_ON_RELIABLE(a_write_lands_before_its_message),
		CASES_ON_RELIABLE(a_read_tells_its_target),
		CASE(blocking_and_silent_accesses_make_no_event),
		CASES_ON_RELIABLE(a_fence_waits_for_earlier_accesses),
		CASE(a_remote_handle_may_lie_anywhere),
		CASE(a_range_outside_the_region_changes_nothing),
		CASE(a_missing_right_changes_nothing),
		CASE(a_stale_forged_or_foreign_handle_changes_nothing),
		CASE(a_wrong_access_fails_at_the_call),
		CASE(a_wrong_registration_fails),
		CASE(a_method_number_grants_its_one_right),
		CASE(overlapping_registrations_stand_alone),
		CASE(a_completion_message_keeps_its_place_among_sends),
		CASES_ON_RELIABLE(threads_share_a_connection_to_an_idle_target),
		CASE_WITH(a_pipeline_may_be_as_deep_as_on_the_original, CCI_FLAG_WRITE),
		CASE_WITH(a_pipeline_may_be_as_deep_as_on_the_original, CCI_FLAG_READ),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

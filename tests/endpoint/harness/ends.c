#include "endpoint/harness/ends.h"

#include "support/suite.h"

#include <stdio.h>
#include <string.h>

void check_gives(long result, long status, const char *call, const char *file, int line)
{
	if (result == status)
		return;
	print_error("%s gave %ld (%s), ", call, result, strerror((int)-result));
	print_error("not %ld (%s)\n", status, strerror((int)-status));
	_fail(file, line);
}

void *tag(size_t number)
{
	return (void *)(number + 1);
}

static const char *format_uri(char uri[URI_MAX], const char *host, int port)
{
	snprintf(uri, URI_MAX, strchr(host, ':') ? "shunt://[%s]:%d" : "shunt://%s:%d", host, port);
	return uri;
}

const char *uri_of(const char *host, int port)
{
	static _Thread_local char uri[URI_MAX];
	return format_uri(uri, host, port);
}

shunt_endpoint *open_endpoint(void)
{
	shunt_endpoint *endpoint;
	char uri[URI_MAX];
	assert_gives(shunt_open(format_uri(uri, test_host(), 0), &endpoint), 0);
	return endpoint;
}

struct end start_connect(shunt_endpoint *from, const char *uri, unsigned flags)
{
	struct end end = { .endpoint = from };
	assert_gives(shunt_connect(from, uri, NULL, 0, flags, wait_limit_ms(), NULL, &end.connection), 0);
	return end;
}

void expect_connected(struct end end)
{
	expect_event(end, SHUNT_EVENT_CONNECTED, 0);
	assert_string_equal(shunt_path(end.connection), test_path());
}

struct end accept_next(shunt_endpoint *endpoint)
{
	struct end end = { endpoint, take_event(endpoint, SHUNT_EVENT_REQUEST).connection };
	assert_gives(shunt_accept(end.connection, NULL), 0);
	expect_connected(end);
	return end;
}

struct ends join_endpoints(shunt_endpoint *client, shunt_endpoint *server, unsigned flags)
{
	struct ends ends = { .client = start_connect(client, shunt_uri(server), flags) };
	ends.server = accept_next(server);
	expect_connected(ends.client);
	return ends;
}

struct ends open_ends(unsigned flags)
{
	return join_endpoints(open_endpoint(), open_endpoint(), flags);
}

void set_end_option(struct end end, enum shunt_option option, uint64_t value)
{
	assert_gives(shunt_set_option(end.endpoint, end.connection, option, value), 0);
}

void set_endpoint_option(shunt_endpoint *endpoint, enum shunt_option option, uint64_t value)
{
	set_end_option((struct end){ .endpoint = endpoint }, option, value);
}

struct shunt_event *hold_any_event(shunt_endpoint *endpoint)
{
	struct shunt_event *event;
	assert_gives(shunt_next(endpoint, &event, wait_limit_ms()), 0);
	return event;
}

static void fail_on_event(const struct shunt_event *event)
{
	fail_msg("unexpected event of type %d, status %d, context %p and size %zu (%s)", event->type, event->status,
	         event->context, event->size, shunt_reason(event->connection));
}

struct shunt_event *hold_event(shunt_endpoint *endpoint, enum shunt_event_type type)
{
	struct shunt_event *event = hold_any_event(endpoint);
	if (event->type != type)
		fail_on_event(event);
	return event;
}

struct shunt_event take_event(shunt_endpoint *endpoint, enum shunt_event_type type)
{
	struct shunt_event *event = hold_event(endpoint, type), copy = *event;
	shunt_release(event);
	copy.data = NULL;
	return copy;
}

struct shunt_event expect_event(struct end end, enum shunt_event_type type, int status)
{
	struct shunt_event event = take_event(end.endpoint, type);
	assert_gives(event.status, status);
	assert_ptr_equal(event.connection, end.connection);
	return event;
}

struct shunt_event expect_done(struct end end, size_t number, int status)
{
	struct shunt_event event = expect_event(end, SHUNT_EVENT_DONE, status);
	assert_ptr_equal(event.context, tag(number));
	return event;
}

void expect_no_event(shunt_endpoint *endpoint)
{
	struct shunt_event *event;
	int status = shunt_next(endpoint, &event, MOMENT_MS);
	if (status == 0)
		fail_on_event(event);
	assert_gives(status, -EAGAIN);
}

int send_numbered(struct end end, size_t number, size_t size, unsigned flags)
{
	return shunt_send(end.connection, pattern_at(number), size, tag(number), flags);
}

void expect_numbered(struct end end, size_t number, size_t size)
{
	struct shunt_event *event = hold_event(end.endpoint, SHUNT_EVENT_MESSAGE);
	assert_ptr_equal(event->connection, end.connection);
	assert_int_equal(event->status, 0);
	assert_int_equal(event->size, size);
	assert_int_equal((uintptr_t)event->data % 8, 0);
	check_pattern(event->data, number, size);
	assert_int_equal(((const char *)event->data)[size], 0);
	shunt_release(event);
}

void overfill(struct end end, unsigned flags)
{
	for (size_t i = 0; i < OVERFILL; i++)
		assert_gives(send_numbered(end, i, SHUNT_MESSAGE_MAX, flags), 0);
}

void expect_all_numbered(struct end end, size_t count, size_t size)
{
	for (size_t i = 0; i < count; i++)
		expect_numbered(end, i, size);
}

size_t send_until_refused(struct end end, size_t size, unsigned flags)
{
	enum { LEAST_COST = 64, UNBOUNDED = 4 * WAITING_MAX };
	size_t count = 0;
	/* Room comes back while messages are still on their way, so stop only at a refusal that a pause did not cure.
	 */
	for (int refusals = 0; refusals < 2;) {
		int status = send_numbered(end, count, size, flags);
		if (status == 0) {
			assert_in_range(++count * (size + LEAST_COST), 0, UNBOUNDED);
			refusals = 0;
			continue;
		}
		assert_gives(status, -EAGAIN);
		if (++refusals == 1)
			sleep_ms(MOMENT_MS);
	}
	return count;
}

void expect_talking(struct ends ends)
{
	assert_gives(send_numbered(ends.client, 1, PING_SIZE, SHUNT_QUIET), 0);
	expect_numbered(ends.server, 1, PING_SIZE);
	assert_gives(send_numbered(ends.server, 2, PING_SIZE, SHUNT_QUIET), 0);
	expect_numbered(ends.client, 2, PING_SIZE);
}

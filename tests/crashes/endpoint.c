/* The crash campaign for shunt.h. Bytes go in a message, by a put that a message announces, or by a get that one asks
 * for. With IN_PLACE the program has the preload, so its registered memory is shared in place and made private again.
 */
#include "crashes/campaign/face.h"
#include "support/suite.h"

#include <shunt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef IN_PLACE
#define IN_PLACE false
#endif

enum { ALLOCATES = 1 << 0, WAITS = 1 << 1, POLLS = 1 << 2 };
/* Enough for the peer to find its landing region worth sharing. */
enum { WARMING_GETS = 1500 };

struct contact {
	char uri[128];
	struct shunt_handle source, landing;
};

static struct end {
	shunt_endpoint *endpoint;
	shunt_connection *connection;
	shunt_region *source, *landing;
	struct shunt_event *messages[STEPS_MAX];
	int message_count, messages_taken, under_way, failure;
	bool is_connected, is_closed, was_mapped;
	int status; /* of whichever came last */
} end;

static shunt_region *make_region(const struct role *role, const uint8_t *bytes, size_t size, unsigned rights)
{
	shunt_region *region;
	if ((role->part->style & ALLOCATES) && !IN_PLACE) {
		assert_int_equal(shunt_allocate(end.endpoint, size, rights, &region), 0);
		if (rights == SHUNT_READ)
			memcpy(shunt_address(region), bytes, size);
	} else {
		assert_int_equal(shunt_register(end.endpoint, (void *)bytes, size, rights, &region), 0);
	}
	return region;
}

static void open_end(struct role *role, bool listens)
{
	static _Alignas(4 * KIB) uint8_t landing[STREAM_MAX]; /* off the last page of the program's file */
	struct contact *contact = (struct contact *)role->contact;
	(void)listens;
	allow_sibling_ptrace();
	end = (struct end){ 0 };
	snprintf(contact->uri, sizeof contact->uri, strchr(test_host(), ':') ? "shunt://[%s]" : "shunt://%s",
	         test_host());
	assert_int_equal(shunt_open(contact->uri, &end.endpoint), 0);
	snprintf(contact->uri, sizeof contact->uri, "%s", shunt_uri(end.endpoint));
	end.source = make_region(role, stream_of(role->part), role->part->total, SHUNT_READ);
	end.landing = make_region(role, landing, role->peers_part->total, SHUNT_WRITE | SHUNT_READ);
	contact->source = shunt_handle_of(end.source);
	contact->landing = shunt_handle_of(end.landing);
}

static void take_event(const struct role *role, int timeout_ms)
{
	struct shunt_event *event;
	bool polls = role->part->style & POLLS;
	int result = shunt_next(end.endpoint, &event, polls ? 0 : timeout_ms);
	if (result == -EAGAIN && polls)
		poll(&(struct pollfd){ .fd = shunt_descriptor(end.endpoint), .events = POLLIN }, 1, timeout_ms);
	if (result == -EAGAIN || result == -EINTR)
		return;
	assert_int_equal(result, 0);
	switch (event->type) {
	case SHUNT_EVENT_MESSAGE:
		assert_false(end.is_closed);
		assert_in_range(end.message_count, 0, STEPS_MAX - 1);
		end.messages[end.message_count++] = event;
		return;
	case SHUNT_EVENT_REQUEST:
		assert_null(end.connection);
		end.connection = event->connection;
		end.status = shunt_accept(end.connection, NULL);
		break;
	case SHUNT_EVENT_DONE:
		assert_true(end.under_way-- > 0);
		end.failure = end.failure ? end.failure : event->status;
		end.was_mapped |= event->way == SHUNT_WAY_MAPPED;
		break;
	default:
		*(event->type == SHUNT_EVENT_CONNECTED ? &end.is_connected : &end.is_closed) = true;
		end.status = event->status;
	}
	shunt_release(event);
}

/* A failure here comes from the peer's end, which the steps will meet too. */
static void use_landing_region(const struct role *role)
{
	static uint8_t byte;
	struct shunt_access get = { ((const struct contact *)role->peers_contact)->landing, .size = 1 };
	assert_int_equal(shunt_register(end.endpoint, &byte, 1, 0, &get.local), 0);
	for (int i = 0; i < WARMING_GETS && !end.failure && shunt_get(end.connection, &get) == 0; i++)
		for (end.under_way++; end.under_way > 0;)
			take_event(role, -1);
	end.failure = 0;
}

static int await_connection(const struct role *role)
{
	while (!end.is_connected && !end.status)
		take_event(role, -1);
	const int status = end.status;
	if (IN_PLACE && status == 0)
		use_landing_region(role);
	return status;
}

static int accept_peer(struct role *role)
{
	take_event(role, SHORT_WHILE_MS);
	return end.connection ? await_connection(role) : -EAGAIN;
}

static int connect_to_peer(struct role *role)
{
	const struct contact *contact = role->peers_contact;
	int error = shunt_connect(end.endpoint, contact->uri, NULL, 0, 0, -1, NULL, &end.connection);
	return error ? error : await_connection(role);
}

static long send_one(struct role *role, const struct step *step)
{
	const struct contact *contact = role->peers_contact;
	unsigned flags = role->part->style & WAITS ? SHUNT_WAIT : 0;
	const struct shunt_access put = { contact->landing, step->offset,  end.source,          step->offset,
		                          step->size,       &step->number, sizeof step->number, .flags = flags };
	int error = step->transfer_kind == BY_PUT ? shunt_put(end.connection, &put)
	            : step->transfer_kind == BY_GET
	                    ? shunt_send(end.connection, &step->number, sizeof step->number, NULL, flags)
	                    : shunt_send(end.connection, stream_of(role->part) + step->offset, step->size, NULL, flags);
	end.under_way += !error && !flags;
	return error ? error : (long)step->size;
}

static long receive_one(struct role *role, const struct step *step, const void **bytes)
{
	const struct contact *contact = role->peers_contact;
	const struct shunt_access get = { contact->source, step->offset, end.landing,
		                          step->offset,    step->size,   .flags = SHUNT_WAIT };
	while (end.messages_taken == end.message_count && !end.is_closed)
		take_event(role, -1);
	if (end.messages_taken == end.message_count)
		return end.status;
	const struct shunt_event *message = end.messages[end.messages_taken++];
	if (step->transfer_kind == BY_MESSAGE) {
		assert_int_equal(message->size, step->size);
		*bytes = message->data;
		return (long)step->size;
	}
	assert_int_equal(message->size, sizeof step->number);
	assert_memory_equal(message->data, &step->number, sizeof step->number);
	*bytes = (uint8_t *)shunt_address(end.landing) + step->offset;
	int error = step->transfer_kind == BY_GET ? shunt_get(end.connection, &get) : 0;
	return error ? error : (long)step->size;
}

static bool is_on_path(struct role *role, size_t received)
{
	(void)role;
	(void)received;
	assert_string_equal(shunt_path(end.connection), test_path());
	return !IN_PLACE || end.was_mapped;
}

/* Each operation must complete, whatever has become of the peer. */
static int close_end(struct role *role)
{
	if (end.connection)
		shunt_disconnect(end.connection);
	while (end.under_way > 0)
		take_event(role, -1);
	for (int i = 0; i < end.message_count; i++)
		shunt_release(end.messages[i]);
	eventually(shunt_deregister(end.landing) == 0);
	shunt_close(end.endpoint);
	return end.failure;
}

/* The preload read its settings before the judge chose a folder, so only an end that has called exec would use one. */
static void forget_folder(void)
{
	assert_ok(unsetenv("SHUNT_DIR"));
}

int main(int argc, char **argv)
{
	const struct face face = {
		.name = IN_PLACE ? "shunt.h, shared in place" : "shunt.h",
		.quick_rounds = 80,
		.full_rounds = 1500,
		.moves_when_busy = IN_PLACE,
		.message_max = SHUNT_MESSAGE_MAX,
		.last_disturbance = REPLACED,
		.prepare = IN_PLACE ? forget_folder : NULL,
		.open = open_end,
		.accept = accept_peer,
		.connect = connect_to_peer,
		.send = send_one,
		.receive = receive_one,
		.is_on_path = is_on_path,
		.close = close_end,
	};
	return run_campaign(&face, argc, argv);
}

/* An endpoint's records and region handles, from a peer that holds the other end of a real link. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/own_fd.h"
#include "base/sealed_memory.h"
#include "core/endpoint/driven.h"
#include "core/endpoint/endpoint.h"
#include "fuzz/harness/scribble.h"
#include "fuzz/harness/service.h"
#include "fuzz/harness/target.h"
#include "paths/shm/shm.h"
#include "paths/tcp/tcp.h"
#include "setup/handshake.h"

enum { REGION_SIZE = CHUNK + 4 * KIB, MARGIN = 64, REQUESTS_MAX = 1024, OPERATIONS_MAX = 4096 };
/* The peer is given the handles of all but the last two. */
enum role { OPEN, ALLOCATED, READ_ONLY, DEREGISTERED, SECRET, LOCAL, ROLES };

static struct input *script;
static char *memories[ROLES]; /* each between two margins */
static struct memory peer_memory = { .size = REGION_SIZE, .rights = ALL_RIGHTS };

static struct victim {
	shunt_endpoint *endpoint;
	shunt_connection *connection;
	shunt_region *regions[ROLES];
	struct shunt_handle handles[ROLES];
	size_t posted, completed;
	bool is_done[OPERATIONS_MAX], has_closed;
} victim;

static struct peer {
	struct link *link;
	int memory_fd;
	bool has_scribbled;
	struct access_record requests[REQUESTS_MAX]; /* or lookups */
	size_t asked, answered, sent;
	uint64_t messages;
	uint32_t credit_owed;
} peer;

/* ---- The peer ---- */

static bool peer_take_record(void *owner, const void *bytes, size_t size)
{
	(void)owner;
	struct access_record record = { 0 };
	memcpy(&record, bytes, min_size(size, sizeof record));
	if (record.head.type == RECORD_MESSAGE) {
		peer.messages++;
		peer.credit_owed += message_cost(size - sizeof record.head);
	} else if ((record.head.type == RECORD_ACCESS || record.head.type == RECORD_LOOKUP) &&
	           peer.asked < REQUESTS_MAX) {
		peer.requests[peer.asked++] = record;
	}
	return true;
}

static void ignore_change(void *owner)
{
	(void)owner;
}

static bool say(void *fixed, size_t fixed_size, const char *bytes, size_t size)
{
	struct link *link = peer.link;
	maybe_damage(script, fixed, fixed_size);
	char *room = link->ops->reserve(link, LINK_RECORD_MAX);
	if (!room)
		return false;
	memcpy(room, fixed, fixed_size);
	memcpy(room + fixed_size, bytes, size);
	size += fixed_size;
	if (take_below(script, 4) == 1 && take_misbehaviour(script))
		size = take_size(script, LINK_RECORD_MAX);
	link->ops->commit(link, size, true);
	if (link->ops->flush)
		link->ops->flush(link);
	return true;
}

/* The secret region's handle is wrong by one bit, or by more than any damage could put right. */
static struct shunt_handle choose_handle(void)
{
	enum { SECRET_AT = HANDLE_VERSION_AT + 1 };
	enum role role = (enum role)take_below(script, SECRET + 1);
	struct shunt_handle handle = victim.handles[role];
	if (role == SECRET && script->fault_rate) {
		memset(handle.bytes + SECRET_AT, 0, sizeof handle.bytes - SECRET_AT);
	} else if (role == SECRET) {
		size_t bit = take_below(script, (sizeof handle.bytes - SECRET_AT) * 8);
		handle.bytes[SECRET_AT + bit / 8] ^= 1 << bit % 8;
	}
	return handle;
}

static void peer_access(void)
{
	struct access_record record = { .head = { .type = RECORD_ACCESS, .flags = (uint8_t)take_below(script, 4) } };
	record.handle = choose_handle();
	record.size = access_is_atomic(record.head.flags) ? sizeof(uint64_t) : take_size(script, 2 * CHUNK) - 1;
	record.offset =
		take_flag(script) ? take_number(script) : REGION_SIZE - record.size - take_below(script, 3) * 8 + 8;
	record.operand = 1;
	uint64_t left = record.head.flags == ACCESS_PUT ? record.size : 0, piece = min_size(left, CHUNK);
	bool went = say(&record, sizeof record, pattern_at(1), piece);
	if (went && left > piece &&
	    !say(&(struct record_head){ .type = RECORD_PUT_DATA }, sizeof record.head, pattern_at(1), left - piece))
		script->has_damaged = true;
}

static void peer_answer(const struct access_record *request)
{
	struct grant_record grant = { { .type = RECORD_GRANT },
		                      { .size = REGION_SIZE, .rights = ALL_RIGHTS, .way = WAY_SERVED } };
	struct number_record result = { .head = { .type = RECORD_RESULT,
		                                  .value = take_below(script, 8) == 1 ? ENOENT : 0 } };
	bool went = true;
	if (request->head.type == RECORD_LOOKUP) {
		grant.head.value = result.head.value;
		if (peer.link->ops->grant && take_flag(script))
			peer.link->ops->grant(peer.link, &peer_memory, &grant.grant);
		script->has_damaged |= !say(&grant, sizeof grant, "", 0);
		return;
	}
	uint64_t left = request->head.flags == ACCESS_GET ? min_size(request->size, REGION_SIZE) : 0;
	for (size_t piece; went && left > 0; left -= piece) {
		piece = min_size(left, CHUNK);
		went = say(&(struct record_head){ .type = RECORD_GET_DATA }, sizeof result.head, pattern_at(2), piece);
	}
	/* Its last bytes may not have come. */
	bool is_early = request->head.flags == ACCESS_PUT && request->size > CHUNK;
	script->has_damaged |= !went || !say(&result, sizeof result, "", 0) || is_early;
}

static void peer_send_message(void)
{
	size_t size = take_size(script, SHUNT_MESSAGE_MAX + 1) - 1;
	if (say(&(struct record_head){ .type = RECORD_MESSAGE }, sizeof(struct record_head), pattern_at(size), size))
		peer.sent += message_cost(size);
	script->has_damaged |= peer.sent > WINDOW; /* the peer does not track its credit */
}

static void peer_act(size_t kind)
{
	static const uint8_t types[] = { RECORD_LOOKUP, RECORD_LOOKUP, RECORD_REVOKE, RECORD_RELEASE, RECORD_PING };
	peer.link->ops->deliver(peer.link, INT_MAX);
	if (kind < 2) {
		peer_send_message();
	} else if (kind < 4) {
		peer_access();
	} else if (kind == 4) {
		struct handle_record record = { .head.type = types[take_below(script, COUNT_OF(types))] };
		if (record.head.type != RECORD_REVOKE)
			record.handle = choose_handle();
		say(&record, sizeof record, "", 0);
	} else if (kind == 5) {
		struct number_record status = { { .type = RECORD_STATUS, .value = peer.credit_owed }, peer.messages };
		if (say(&status, sizeof status, "", 0))
			peer.credit_owed = 0;
	} else if (peer.answered < peer.asked) {
		peer_answer(&peer.requests[peer.answered++]);
	} else if (peer.memory_fd >= 0 && take_misbehaviour(script)) {
		scribble(script, peer.memory_fd);
		peer.has_scribbled = true;
	}
}

/* ---- The program ---- */

static void check_event(const struct shunt_event *event)
{
	const char *data = event->data;
	require(event->status <= 0 && event->status > -4096);
	if (event->type == SHUNT_EVENT_REQUEST) {
		require(event->size <= SHUNT_PAYLOAD_MAX && data[event->size] == '\0' && !victim.connection);
		victim.connection = event->connection;
		require(shunt_accept(event->connection, NULL) == 0);
	} else if (event->type == SHUNT_EVENT_MESSAGE) {
		require(event->size <= SHUNT_MESSAGE_MAX && data[event->size] == '\0' && !victim.has_closed);
		require(script->has_damaged || memcmp(data, pattern_at(event->size), event->size) == 0);
	} else if (event->type == SHUNT_EVENT_DONE) {
		require(event->context == &victim.is_done[victim.completed] && victim.completed < victim.posted);
		victim.is_done[victim.completed++] = true;
	} else if (event->type == SHUNT_EVENT_CLOSED) {
		require(!victim.has_closed && (script->has_damaged || event->status != -EPROTO || peer.asked > 0));
		victim.has_closed = true;
	}
}

static void take_events(size_t most)
{
	struct shunt_event *event;
	for (; most > 0 && shunt_next(victim.endpoint, &event, 0) == 0; most--) {
		check_event(event);
		shunt_release(event);
	}
}

static int post(size_t kind, void *context)
{
	shunt_connection *connection = victim.connection;
	struct shunt_access access = { .local = victim.regions[LOCAL], .context = context };
	access.remote.bytes[0] = (uint8_t)take_below(script, 2);
	access.size = take_size(script, REGION_SIZE + 1) - 1;
	access.local_offset = REGION_SIZE - access.size;
	access.remote_offset = take_flag(script) ? access.local_offset : take_number(script);
	access.flags = take_below(script, 8) == 1 ? SHUNT_FENCE : 0;
	access.message = take_below(script, 4) == 1 ? "" : NULL;
	if (kind == 0)
		return shunt_send(connection, pattern_at(0), min_size(access.size, SHUNT_MESSAGE_MAX), context, 0);
	if (kind == 1)
		return shunt_put(connection, &access);
	if (kind == 2)
		return shunt_get(connection, &access);
	return take_flag(script) ? shunt_add(connection, &access, 1, NULL)
	                         : shunt_compare_swap(connection, &access, 0, 1, NULL);
}

static void deregister_region(void)
{
	/* A scribbled guard word can claim an access that never ends, for which this would wait its second. */
	if (!victim.regions[DEREGISTERED] || peer.has_scribbled)
		return;
	require(shunt_deregister(victim.regions[DEREGISTERED]) == 0);
	victim.regions[DEREGISTERED] = NULL;
	memcpy(memories[DEREGISTERED] + MARGIN, pattern_at(MARGIN), REGION_SIZE);
}

static void victim_act(size_t kind)
{
	if (kind < 4 && victim.connection && victim.posted < OPERATIONS_MAX)
		victim.posted += post(kind, &victim.is_done[victim.posted]) == 0;
	else if (kind == 4 && take_below(script, 4) == 1)
		deregister_region();
	else if (kind == 4)
		service_turn();
	else
		take_events(take_size(script, 16));
}

/* ---- One connection ---- */

static void open_victim(void)
{
	static const unsigned rights[ROLES] = { ALL_RIGHTS, ALL_RIGHTS, SHUNT_READ, ALL_RIGHTS, ALL_RIGHTS, 0 };
	memset(&victim, 0, sizeof victim);
	require(shunt_open("shunt://127.0.0.1", &victim.endpoint) == 0);
	for (enum role role = 0; role < ROLES; role++) {
		shunt_region **region = &victim.regions[role];
		require(0 == (role == ALLOCATED ? shunt_allocate(victim.endpoint, REGION_SIZE, rights[role], region)
		                                : shunt_register(victim.endpoint, memories[role] + MARGIN, REGION_SIZE,
		                                                 rights[role], region)));
		victim.handles[role] = shunt_handle_of(*region);
	}
}

/* As an acceptor would after a hello. The peer has no process id, so that no grant leads to a copy by the kernel. */
static void connect_peer(enum path path)
{
	struct arrival arrival = { .agreement = { .side = SIDE_LISTENER, .peer.same_user = true },
		                   .memory_fd = -1,
		                   .unix_fd = -1 };
	struct link common = { .path = path,
		               .lanes = LANE_RECORDS,
		               .peer.same_user = true,
		               .changed = ignore_change,
		               .on_record = peer_take_record };
	int ends[2];
	connect_unix_pair(ends);
	common.fd = ends[0];
	arrival.fd = own_fd_private(ends[1]);
	arrival.agreement.choice = choice_begin(path_bit(path), SIDE_LISTENER);
	arrival.agreement.terms[SIDE_DIALER] = arrival.agreement.terms[SIDE_LISTENER] =
		victim.endpoint->acceptor.listener_terms.terms;
	peer.asked = peer.answered = peer.sent = peer.messages = peer.credit_owed = peer.has_scribbled = 0;
	if (path == PATH_SHM) {
		const struct segment_shape shape = agreement_shape(&arrival.agreement);
		struct segment segment;
		arrival.unix_fd = own_fd_private(dup(arrival.fd));
		arrival.memory_fd = segment_create(&shape);
		require(segment_map(arrival.memory_fd, &shape, &segment) == 0);
		require(shm_link_open(&common, &segment, SIDE_DIALER, &peer.link) == 0);
	} else {
		require(tcp_link_open(&common, &peer.link) == 0);
	}
	peer.memory_fd = arrival.memory_fd;
	control_lock();
	require(connection_arrived(&victim.endpoint->acceptor, &arrival));
	control_unlock();
	own_fd_close(&arrival.fd);
}

static void check_memory(enum role role, bool may_have_changed)
{
	char *memory = memories[role];
	require(memcmp(memory, pattern_at(0), MARGIN) == 0);
	require(memcmp(memory + MARGIN + REGION_SIZE, pattern_at(MARGIN + REGION_SIZE), MARGIN) == 0);
	if (may_have_changed)
		memcpy(memory + MARGIN, pattern_at(MARGIN), REGION_SIZE);
	require(memcmp(memory + MARGIN, pattern_at(MARGIN), REGION_SIZE) == 0);
}

static void finish(void)
{
	enum { ROUNDS_MAX = 1000 };
	control_lock();
	peer.link->ops->close(peer.link, false);
	control_unlock();
	for (int round = 0; round == 0 || (victim.connection && victim.connection->state != CONNECTION_ENDED);
	     round++) {
		require(round < ROUNDS_MAX);
		service_turn();
		take_events(SIZE_MAX);
	}
	take_events(SIZE_MAX);
	require(victim.completed == victim.posted);
	if (peer.memory_fd >= 0) { /* else a guard word could hold the close up, as in retire */
		fallocate(peer.memory_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
		          lseek(peer.memory_fd, 0, SEEK_END));
		close(peer.memory_fd);
	}
	shunt_close(victim.endpoint);
	for (enum role role = 0; role < ROLES; role++)
		check_memory(role, role == OPEN || role == LOCAL || (role == DEREGISTERED && victim.regions[role]));
}

static void run(struct input *input)
{
	script = input;
	take_fault_rate(input);
	open_victim();
	connect_peer(take_flag(input) ? PATH_SHM : PATH_TCP);
	struct record_head request = { .type = RECORD_REQUEST, .value = take_flag(input) ? SHUNT_UNORDERED : 0 };
	say(&request, sizeof request, pattern_at(0), take_below(input, SHUNT_PAYLOAD_MAX + 1));
	service_turn();
	take_events(SIZE_MAX);
	require(victim.connection || input->has_damaged);
	while (input->left > 0 && victim.connection && !victim.has_closed) {
		size_t kind = take_below(input, 16);
		if (kind < 8)
			peer_act(kind);
		else
			victim_act(kind - 8);
	}
	if (take_flag(input))
		say(&(struct record_head){ .type = RECORD_BYE }, sizeof request, "", 0);
	finish();
}

static void set_up(void)
{
	setenv("SHUNT_SPIN", "0", true);
	for (enum role role = 0; role < ROLES; role++) {
		require((memories[role] = malloc(REGION_SIZE + 2 * MARGIN)));
		memcpy(memories[role], pattern_at(0), REGION_SIZE + 2 * MARGIN);
	}
	peer_memory.fd = sealed_memory_create("region", REGION_SIZE);
	require(sealed_memory_map(peer_memory.fd, REGION_SIZE, PROT_READ | PROT_WRITE, (void **)&peer_memory.base) ==
	        0);
}

const struct target target = { .set_up = set_up, .run = run, .short_runs = 1000 };

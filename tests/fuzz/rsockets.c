/* The rsockets protocol, from a peer on the far side of a mock device. Until it misbehaves, every byte must be right
 * both ways, and land only where the peer gave room. The peer acts as librdmacm's rsocket.c does, or else as shunt. */
#include <poll.h>
#include <stdlib.h>

#include "fuzz/harness/service.h"
#include "fuzz/harness/target.h"
#include "fuzz/mock_verbs.h"
#include "paths/rdma/rc_link.h"
#include "paths/rdma/wire.h"

enum { RING_KEY = 1001, LIST_KEY, MAPPING_KEY, MAPPING_SIZE = 8 * KIB, MAP_SLOTS = 4 };
enum { STREAM_MAX = 1 * MIB, BYTES_MAX = 32 * KIB, ENTRIES_MAX = 16 };

struct stream {
	size_t size, passed;
	char bytes[STREAM_MAX];
};

static struct input *script;
static struct stream inward, outward; /* as the link sees them */
static char own_memory[MAPPING_SIZE];

static struct victim {
	struct link *link;
	size_t read;
	struct memory memory;
	struct access access;
	bool is_accessing;
} victim;

/* Its ring is imaginary: the address of each byte is its position in the stream. */
static struct peer {
	struct wire_entry list, targets[ENTRIES_MAX];
	size_t targets_given, targets_used, grants, half, map_slots;
	size_t entries_taken;
	uint16_t sent, credit, queue;
	uint16_t received, counted, credit_given; /* `counted` is the part of `received` that earns credit */
	bool has_ended, is_stock, is_big_endian;
} peer;

static void append(struct stream *stream, const void *bytes, size_t size)
{
	memcpy(stream->bytes + stream->size, bytes, size);
	stream->size += size;
}

static bool has_room(const struct stream *stream)
{
	return stream->size + FRAME_HEAD + LINK_RECORD_MAX <= STREAM_MAX;
}

/* ---- The peer ---- */

static void say(enum message_kind kind, uint32_t value)
{
	uint32_t word = (uint32_t)kind << MESSAGE_VALUE_BITS | value;
	maybe_damage(script, &word, sizeof word);
	mock_deliver(word, take_below(script, 8) != 1 || !take_misbehaviour(script));
}

static void peer_write(uint64_t address, uint32_t key, void *bytes, size_t size)
{
	char *place = mock_exposed(address, key, size);
	require(place);
	memcpy(place, bytes, size);
}

static void peer_take_word(uint32_t word)
{
	uint32_t kind = word >> MESSAGE_VALUE_BITS;
	if (kind == MESSAGE_CREDIT) {
		require((word & MESSAGE_VALUE_MAX) <= UINT16_MAX); /* release 0.1.0 refuses more */
		peer.credit = (uint16_t)word;
	} else if (kind != MESSAGE_CONTROL) {
		require(peer.received != peer.credit_given || script->has_damaged);
		peer.received++;
		peer.counted += kind == MESSAGE_DATA || !peer.is_stock; /* stock never counts a mapping */
	}
}

static void peer_take_write(const struct mock_request *request)
{
	uint64_t address = request->wr.wr.rdma.remote_addr;
	uint32_t key = request->wr.wr.rdma.rkey;
	struct wire_entry entry;
	if (key == LIST_KEY && request->size == sizeof entry) {
		memcpy(&entry, request->bytes, sizeof entry);
		entry = peer.is_big_endian ? entry_swapped(entry) : entry;
		require(address == ++peer.entries_taken % TARGET_ENTRIES * sizeof entry || script->has_damaged);
		if (mock_exposed(entry.address, entry.key, entry.length))
			peer.targets[peer.targets_given++ % ENTRIES_MAX] = entry;
		else
			require(script->has_damaged);
	} else if (key == LIST_KEY && request->size > 0 && !script->has_damaged) {
		uint64_t within = address - TARGET_ENTRIES * sizeof entry;
		require(request->size == sizeof(struct wire_mapping) && within % request->size == 0 &&
		        within / request->size < MAP_SLOTS);
	} else if (key == RING_KEY && !script->has_damaged) {
		require(address == outward.passed &&
		        address + request->size <= min_size(peer.grants * peer.half, outward.size));
		require(memcmp(request->bytes, outward.bytes + address, request->size) == 0);
	} else if (key == MAPPING_KEY && !script->has_damaged) {
		require(address + request->size <= MAPPING_SIZE);
	}
	outward.passed += key == RING_KEY ? request->size : 0;
}

static void peer_take_requests(size_t most)
{
	struct mock_request request;
	bool fails = take_below(script, 8) == 1 && take_misbehaviour(script);
	for (;
	     most > 0 && mock_carry_out(fails ? (enum ibv_wc_status)take_below(script, 22) : IBV_WC_SUCCESS, &request);
	     most--) {
		if (request.wr.opcode == IBV_WR_RDMA_WRITE || request.wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
			peer_take_write(&request);
		if (request.wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
			peer_take_word(be32toh(request.wr.imm_data));
		else if (request.wr.opcode == IBV_WR_SEND)
			peer_take_word(load_le32(request.bytes));
	}
}

static bool peer_may_send(void)
{
	return (peer.sent != peer.credit && !peer.has_ended) || take_misbehaviour(script);
}

static void peer_send_data(void)
{
	struct wire_entry *target = &peer.targets[peer.targets_used % ENTRIES_MAX];
	if (inward.passed == inward.size && has_room(&inward)) {
		uint32_t size = (uint32_t)take_size(script, LINK_RECORD_MAX), end_state = size;
		if (victim.link->lanes == LANE_RECORDS) {
			maybe_damage(script, &end_state, sizeof end_state);
			append(&inward, &end_state, sizeof end_state);
		}
		append(&inward, pattern_at(inward.size), size);
	}
	size_t size =
		min_size(take_flag(script) ? SIZE_MAX : take_size(script, BYTES_MAX), inward.size - inward.passed);
	if (peer.targets_used == peer.targets_given || size == 0 || !peer_may_send())
		return;
	size = min_size(size, target->length);
	peer_write(target->address, target->key, inward.bytes + inward.passed, size);
	inward.passed += size;
	target->address += size;
	peer.targets_used += (target->length -= (uint32_t)size) == 0;
	peer.sent++;
	say(MESSAGE_DATA, (uint32_t)size);
}

static void peer_send_credit(void)
{
	struct wire_entry entry = { peer.grants * peer.half, RING_KEY, (uint32_t)peer.half };
	if (outward.passed + peer.half >= peer.grants * peer.half || take_misbehaviour(script)) {
		maybe_damage(script, &entry, sizeof entry);
		peer_write(peer.list.address + peer.grants++ % TARGET_ENTRIES * sizeof entry, peer.list.key, &entry,
		           sizeof entry);
	}
	uint32_t sum = (uint32_t)peer.counted + peer.queue;
	peer.credit_given = (uint16_t)sum;
	say(MESSAGE_CREDIT, peer.is_stock ? sum : peer.credit_given); /* stock sends the sum's carry too */
}

static void peer_send_mapping(void)
{
	struct wire_mapping mapping = { take_below(script, 2) * MAPPING_SIZE, { 0, MAPPING_KEY, MAPPING_SIZE } };
	size_t slot = take_below(script, peer.map_slots);
	if (peer.map_slots == 0 || !peer_may_send())
		return;
	maybe_damage(script, &mapping, sizeof mapping);
	peer_write(peer.list.address + TARGET_ENTRIES * sizeof(struct wire_entry) + slot * sizeof mapping,
	           peer.list.key, &mapping, sizeof mapping);
	peer.sent++;
	say(MESSAGE_MAPPING, (uint32_t)slot);
}

/* The ring's key also opens the page behind it, with the target list and the entries that the link sends. */
static void peer_scribble(void)
{
	enum { SPAN = 64 };
	char *place = mock_exposed(peer.list.address + take_number(script) % 512 - 256, peer.list.key, SPAN);
	if (place)
		maybe_damage(script, place, SPAN);
}

static void peer_act(size_t kind)
{
	if (kind < 4) {
		peer_take_requests(take_size(script, 64));
	} else if (!mock_has_receive()) {
		return;
	} else if (kind < 10) {
		peer_send_data();
	} else if (kind < 13) {
		peer_send_credit();
	} else if (kind == 13) {
		peer_send_mapping();
	} else if (kind == 14) {
		peer_scribble();
	} else {
		uint32_t control = take_below(script, 8) == 1 ? (uint32_t)take_below(script, CONTROL_SHUTDOWN + 1)
		                                              : CONTROL_KEEPALIVE;
		peer.has_ended |= control != CONTROL_KEEPALIVE;
		if (control != CONTROL_KEEPALIVE || !peer.is_stock) /* stock's is an empty write, with no message */
			say(MESSAGE_CONTROL, control);
	}
}

/* ---- The program ---- */

static void check_arrival(const void *bytes, size_t size)
{
	require(script->has_damaged ||
	        (victim.read + size <= inward.passed && memcmp(bytes, inward.bytes + victim.read, size) == 0));
}

static bool take_record(void *owner, const void *record, size_t size)
{
	(void)owner;
	static char copy[LINK_RECORD_MAX];
	require(size > 0 && size <= LINK_RECORD_MAX);
	check_arrival(&(uint32_t){ (uint32_t)size }, FRAME_HEAD);
	victim.read += FRAME_HEAD;
	check_arrival(memcpy(copy, record, size), size);
	victim.read += size;
	return true;
}

static void victim_read(size_t size, bool peek)
{
	char *buffer = malloc(size);
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = victim.link->ops->read(victim.link, &to, peek);
	require(count <= (ssize_t)size && (count != -EPROTO || script->has_damaged));
	if (count > 0)
		check_arrival(buffer, (size_t)count);
	else
		require(script->has_damaged || victim.read == inward.passed);
	victim.read += count > 0 && !peek ? (size_t)count : 0;
	free(buffer);
}

static void act_on_stream(struct link *link, size_t kind, size_t size)
{
	struct iov_cursor from = iov_of_buffer(pattern_at(outward.size), size);
	if (kind < 5) {
		victim_read(size, kind == 0);
	} else if (kind < 9 && has_room(&outward)) {
		ssize_t count = link->ops->write(link, &from);
		require(count != 0 && count <= (ssize_t)size);
		append(&outward, pattern_at(outward.size), count > 0 ? (size_t)count : 0);
	} else if (kind == 9) {
		uint64_t offset = take_number(script);
		require(link->ops->write_mapped(link, &from, offset) <= (ssize_t)size);
	} else if (kind == 10 && take_flag(script)) {
		link->ops->map(link, own_memory, sizeof own_memory, size);
	} else if (kind == 10) {
		link->ops->unmap(link, own_memory, sizeof own_memory);
	} else {
		require(rc_unread(link) <= rc_of(link)->receiver.ring_size);
		require(rc_unacknowledged(link) <= rc_of(link)->sender.outbox_size);
	}
}

static void access_peer(struct link *link, size_t size)
{
	struct remote remote = {
		.grant = { .size = MAPPING_SIZE, .rights = ALL_RIGHTS, .way = WAY_DEVICE, .token = { MAPPING_KEY, 1 } }
	};
	if (victim.is_accessing) {
		victim.is_accessing = !link->ops->access_is_done(link, &victim.access);
		return;
	}
	victim.access = (struct access){ .kind = (enum access_kind)take_below(script, ACCESS_COMPARE_SWAP + 1),
		                         .size = min_size(size, MAPPING_SIZE),
		                         .local = own_memory,
		                         .local_memory = &victim.memory };
	maybe_damage(script, &remote.grant, sizeof remote.grant);
	link->ops->attach(link, &remote);
	victim.is_accessing =
		remote.grant.way == WAY_DEVICE && link->ops->access(link, &remote, &victim.access) == -EINPROGRESS;
}

static void act_on_records(struct link *link, size_t kind, size_t size)
{
	char *room;
	if (kind < 4) {
		int result = link->ops->deliver(link, kind ? INT_MAX : 1);
		require(result != -EPROTO || script->has_damaged);
	} else if (kind < 8 && has_room(&outward) && (room = link->ops->reserve(link, size))) {
		append(&outward, &(uint32_t){ (uint32_t)size }, FRAME_HEAD);
		append(&outward, memcpy(room, pattern_at(outward.size), size), size);
		link->ops->commit(link, size, false);
	} else if (kind < 11) {
		link->ops->flush(link);
	} else {
		access_peer(link, size);
	}
}

static void victim_act(size_t kind)
{
	struct link *link = victim.link;
	if (kind < 12) {
		(link->lanes == LANE_BYTES ? act_on_stream : act_on_records)(link, kind, take_size(script, BYTES_MAX));
	} else if (kind < 14) {
		link->ops->arm(link, POLLIN);
		link->ops->ready(link, POLLIN | POLLOUT, KERNEL_UNASKED);
	} else if (take_below(script, 8) == 1 && kind == 14) {
		link_end(link, take_flag(script) ? ENDED_WRITING : ENDED_WRITING | ENDED_READING);
		link->ops->shutdown(link);
	} else if (take_below(script, 4) == 1) {
		script->has_damaged = true; /* time passes with no answer */
		service_fire(0);
	}
}

/* ---- One connection ---- */

/* The bits of a script's last byte. The rest of it says how near to their wrap the counters start. */
enum { AS_STOCK = 1 << 0, AS_BIG_ENDIAN = 1 << 1, NEAR_THE_WRAP = 1 << 2, DISTANCE_SHIFT = 3 };

/* Sets both ends' counters as a long connection would have: messages wrap at 16 bits, and the positions in a wr_id at
 * 32. */
static void start_before_wrap(struct rc_link *rc, unsigned distance)
{
	struct rc_sender *sender = &rc->sender;
	uint16_t messages = (uint16_t)-distance;
	uint64_t position = (UINT64_C(1) << 32) - distance;
	sender->messages = rc->receiver.messages = rc->receiver.credited_at = messages;
	peer.sent = peer.received = peer.counted = messages;
	sender->credit += messages;
	peer.credit += messages;
	peer.credit_given += messages;
	sender->requests = sender->requests_done = sender->signalled_requests = position;
	sender->filled = sender->posted = sender->freed = sender->signalled_bytes = position;
}

static int exchange_private_data(struct rc_link *rc, uint8_t manner)
{
	const struct wire_conn_data theirs = rc_conn_data(rc);
	peer = (struct peer){ .list = entry_swapped(theirs.target_list),
		              .targets = { entry_swapped(theirs.first_half) },
		              .targets_given = 1,
		              .grants = 1,
		              .is_stock = manner & AS_STOCK,
		              .is_big_endian = manner & AS_BIG_ENDIAN,
		              .map_slots = slots_decoded(theirs.map_slots),
		              .credit = be16toh(theirs.credits) };
	peer.half = take_size(script, 64 * KIB);
	peer.credit_given = peer.queue = (uint16_t)take_size(script, UINT16_MAX);
	struct wire_conn_data own = { .version = WIRE_VERSION,
		                      .flags = WIRE_HAS_MAPPINGS | (peer.is_big_endian ? WIRE_BIG_ENDIAN : 0),
		                      .credits = htobe16(peer.queue),
		                      .map_slots = MAP_SLOTS,
		                      .target_list = entry_swapped((struct wire_entry){ 0, LIST_KEY, TARGET_ENTRIES }),
		                      .first_half =
		                              entry_swapped((struct wire_entry){ 0, RING_KEY, (uint32_t)peer.half }) };
	maybe_damage(script, &own, offsetof(struct wire_conn_data, token));
	int error = rc_take_conn_data(rc, (const uint8_t *)&own);
	require(!error || (error == -EPROTO && script->has_damaged));
	if (manner & NEAR_THE_WRAP)
		start_before_wrap(rc, 1 + (manner >> DISTANCE_SHIFT));
	return error ? error : rc_make_ready(rc, 1, 1);
}

static struct rc_link *equip(void)
{
	struct rc_terms terms = { .lanes = take_flag(script) ? LANE_BYTES : LANE_RECORDS };
	terms.send_buffer = terms.lanes == LANE_BYTES ? (uint32_t)take_size(script, 128 * KIB) : 128 * KIB;
	terms.receive_buffer = (uint32_t)take_size(script, 128 * KIB);
	terms.send_queue = (uint32_t)take_size(script, 512);
	terms.receive_queue = (uint32_t)take_size(script, 512);
	terms.inline_size = take_byte(script);
	terms.map_slots = (uint32_t)take_below(script, MAP_SLOTS);
	struct rc_link *rc = rc_new(&terms);
	require(rc);
	rc->client.id = mock_open(take_flag(script));
	require(rc_create_resources(rc) == 0);
	return rc;
}

static void run(struct input *input)
{
	script = input;
	inward.size = inward.passed = outward.size = outward.passed = 0;
	uint8_t manner = input->left > 0 ? input->at[--input->left] : 0;
	take_fault_rate(input);
	control_lock();
	struct rc_link *rc = equip();
	victim = (struct victim){
		.link = &rc->link,
		.memory = { .base = own_memory, .size = sizeof own_memory, .rights = ALL_RIGHTS, .fd = -1 }
	};
	if (exchange_private_data(rc, manner) == 0) {
		rc_begin(rc);
		rc_adopt(&rc->link, &(struct link){ .fd = -1, .changed = rc_ignore_change, .on_record = take_record },
		         false);
	}
	while (input->left > 0 && rc->phase == RC_OPEN) {
		size_t kind = take_below(input, 32);
		(kind < 16 ? peer_act : victim_act)(kind % 16);
		require(rc->status.error != -EPROTO || script->has_damaged);
	}
	rc->link.ops->close(&rc->link, false);
	peer_take_requests(SIZE_MAX);
	service_fire_all(); /* however the peer behaves, the linger ends */
	memory_unpin(&victim.memory);
	mock_check_closed();
	control_unlock();
}

const struct target target = { .run = run, .short_runs = 3000 };

/* A peer that rewrites the shared mapping while it is in use: a declared link's rings and guard words, and the
 * rings of a plain socket. Until the first scribble every byte must be right. After it, each call must still
 * return, within its buffers and within the mapping. */
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/own_fd.h"
#include "base/process.h"
#include "base/sealed_memory.h"
#include "fuzz/harness/scribble.h"
#include "fuzz/harness/service.h"
#include "fuzz/harness/target.h"
#include "paths/fast_path.h"
#include "paths/link.h"
#include "paths/shm/plain_ring.h"
#include "paths/shm/segment.h"
#include "paths/shm/shm.h"
#include "paths/shm/wakeup_flag.h"

enum { FENCE = 64 * KIB, FENCED_MAX = 16, RECORD_SIZE_MAX = 4 * KIB, BYTES_MAX = 64 * KIB, REGION_SIZE = 4 * KIB };
enum { RUN_MAX = 400 }; /* enough like calls in a row to earn a lock's bias, and so the fast paths */

static struct input *script;
static int memory_fd;

/* A sanitizer does not watch mappings, so each shared one gets pages behind it that fault. */
static struct fenced {
	char *start;
	size_t size;
} fenced[FENCED_MAX];

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *address, size_t size);

static struct fenced *fenced_at(const void *start)
{
	for (size_t i = 0; i < FENCED_MAX; i++)
		if (fenced[i].start == start)
			return &fenced[i];
	return NULL;
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	struct fenced *slot = !(flags & MAP_SHARED) || address || !script ? NULL : fenced_at(NULL);
	if (!slot)
		return __real_mmap(address, size, protection, flags, fd, offset);
	*slot = (struct fenced){ __real_mmap(NULL, size + FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size };
	return __real_mmap(slot->start, size, protection, flags | MAP_FIXED, fd, offset);
}

int __wrap_munmap(void *address, size_t size)
{
	struct fenced *slot = fenced_at(address);
	if (slot)
		slot->start = NULL;
	return __real_munmap(address, slot ? size + FENCE : size);
}

static bool is_within(const void *mapping, const void *bytes, size_t size)
{
	size_t whole = fenced_at(mapping)->size, at = (uintptr_t)bytes - (uintptr_t)mapping;
	return at <= whole && size <= whole - at;
}

static void maybe_scribble(void)
{
	if (take_misbehaviour(script))
		scribble(script, memory_fd);
}

static void check_bytes(uint64_t position, const void *bytes, size_t size)
{
	require(script->has_damaged || memcmp(bytes, pattern_at(position), size) == 0);
}

/* ---- A declared link ---- */

struct end {
	struct link *link;
	struct segment segment;
	struct end *other;
	uint64_t written, read, records_written, records_read; /* in bytes */
	bool has_granted;
	struct remote remote; /* the other's grant */
};
static struct memory region = { .size = REGION_SIZE, .rights = ALL_RIGHTS };

static bool take_record(void *owner, const void *record, size_t size)
{
	struct end *end = owner;
	require(size > 0 && is_within(end->segment.head, record, size));
	check_bytes(end->records_read, record, size);
	end->records_read += size;
	maybe_scribble();
	return true;
}

static void ignore_change(void *owner)
{
	(void)owner;
}

static void check_failure(ssize_t result)
{
	require(result >= 0 || result == -EAGAIN || result == -EPIPE || result == -ECONNRESET ||
	        (result == -EPROTO && script->has_damaged));
}

static enum fast_case cut_for(size_t size)
{
	return size % 4 ? FAST_SMALL : FAST_ANY;
}

static bool finish_write(struct link *link, enum written written, size_t size)
{
	if (written == WRITTEN_WITH_DEFERRED_WORK)
		link_do_deferred_work(link, size);
	return written != NOT_WRITTEN;
}

static void write_bytes(struct end *end, size_t size)
{
	struct link *link = end->link;
	struct iov_cursor from = iov_of_buffer(pattern_at(end->written), size);
	ssize_t count = link->lanes == LANE_BYTES &&
	                                finish_write(link, link_write_fast(link, from.at, size, cut_for(size)), size)
	                        ? (ssize_t)size
	                        : 0;
	if (count == 0)
		count = link->ops->write(link, &from);
	check_failure(count);
	require(count != 0 && count <= (ssize_t)size);
	end->written += count > 0 ? (size_t)count : 0;
}

static void read_bytes(struct end *end, size_t size, bool peek)
{
	struct link *link = end->link;
	char *buffer = malloc(size);
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = link->lanes == LANE_BYTES && !peek ? link_read_fast(link, buffer, size, cut_for(size)) : 0;
	if (count == 0)
		count = link->ops->read(link, &to, peek);
	check_failure(count);
	require(count <= (ssize_t)size);
	if (count > 0)
		check_bytes(end->read, buffer, (size_t)count);
	else if (count == 0 || count == -EAGAIN)
		require(script->has_damaged || end->read == end->other->written);
	end->read += count > 0 && !peek ? (size_t)count : 0;
	free(buffer);
}

static uint64_t word_at(uint64_t position)
{
	uint64_t word;
	memcpy(&word, pattern_at(position), sizeof word);
	return word;
}

static void write_record(struct end *end, size_t size, bool is_urgent)
{
	const size_t head = sizeof(uint64_t);
	struct link *link = end->link;
	uint64_t position = end->records_written;
	if (link->lanes != LANE_RECORDS || size < head || is_urgent ||
	    !finish_write(
		    link,
		    link_send_fast(link, word_at(position), pattern_at(position + head), size - head, cut_for(size)),
		    size)) {
		char *room = link->ops->reserve(link, size);
		if (!room)
			return;
		require(is_within(end->segment.head, room, size));
		memcpy(room, pattern_at(position), size);
		maybe_scribble();
		link->ops->commit(link, size, is_urgent);
	}
	end->records_written += size;
}

static void read_records(struct end *end, size_t size, bool takes_all)
{
	const size_t head = sizeof(uint64_t);
	struct link *link = end->link;
	char *buffer = malloc(size);
	ssize_t count = link->lanes == LANE_RECORDS && !takes_all
	                        ? link_take_fast(link, word_at(end->records_read), buffer, size, cut_for(size))
	                        : -EOPNOTSUPP;
	require(count <= (ssize_t)size);
	if (count >= 0) {
		check_bytes(end->records_read + head, buffer, (size_t)count);
		end->records_read += head + (size_t)count;
	} else {
		int result = link->ops->deliver(link, takes_all ? INT_MAX : 1);
		check_failure(result);
		require(result != 0 || script->has_damaged || end->records_read == end->other->records_written);
	}
	free(buffer);
}

static void grant_or_revoke(struct end *end)
{
	struct link *link = end->link, *holder = end->other->link;
	struct remote *remote = &end->other->remote;
	static struct grant given[SIDE_COUNT];
	struct grant *grant = &given[end < end->other];
	if (end->has_granted) {
		int result = link->ops->revoke(link, grant);
		require(result == 0 || (result == -EBUSY && script->has_damaged));
		end->has_granted = result != 0;
		return;
	}
	holder->ops->detach(holder, remote);
	*grant = (struct grant){ .size = region.size, .rights = region.rights, .way = WAY_SERVED };
	link->ops->grant(link, &region, grant);
	remote->grant = *grant;
	maybe_damage(script, &remote->grant, sizeof remote->grant);
	holder->ops->attach(holder, remote);
	end->has_granted = true;
}

static void access_region(struct end *end)
{
	static char local[REGION_SIZE];
	struct access access = { .kind = (enum access_kind)take_below(script, ACCESS_COMPARE_SWAP + 1),
		                 .local = local };
	const struct grant *grant = &end->remote.grant;
	access.size = access_is_atomic(access.kind) ? sizeof(uint64_t) : take_size(script, REGION_SIZE);
	access.offset = take_flag(script) ? 0 : take_number(script);
	if (grant->way != WAY_MAPPED || access_check(&access, grant->address, grant->size, grant->rights) != 0)
		return;
	int result = end->link->ops->access(end->link, &end->remote, &access);
	/* A guard that is left paused makes the access the target's to serve. */
	if (result != -ESTALE && !(result == -EOPNOTSUPP && script->has_damaged))
		check_failure(result);
	if (!script->has_damaged && (result == 0 || result == -ESTALE))
		require((result == 0) == end->other->has_granted);
}

static void wait_on(struct link *link)
{
	unsigned want = take_flag(script) ? POLLIN : POLLOUT;
	link->ops->arm(link, take_flag(script) ? want : POLLPRI);
	link->ops->ready(link, want, KERNEL_UNASKED);
	link->ops->arrivals(link);
	if (link->lanes & LANE_BYTES) {
		int result = link->ops->sleep(link, want, take_byte(script), 1);
		require(result == 0 || result == -ETIMEDOUT);
	}
}

static void transfer(struct end *end, bool is_record, bool writes, size_t size, bool variant)
{
	if (is_record && writes)
		write_record(end, size, variant);
	else if (is_record)
		read_records(end, size, variant);
	else if (writes)
		write_bytes(end, size);
	else
		read_bytes(end, size, variant);
}

static void act_on_link(struct end *end)
{
	struct link *link = end->link;
	size_t kind = take_below(script, 64);
	bool is_record = link->lanes == LANE_RECORDS || (link->lanes != LANE_BYTES && take_flag(script));
	if (kind < 48) {
		size_t size = take_size(script, is_record ? RECORD_SIZE_MAX : BYTES_MAX);
		transfer(end, is_record, kind % 2, size, take_below(script, 4) == 1);
	} else if (kind == 48) {
		for (size_t size = take_size(script, 128), left = take_below(script, RUN_MAX); left > 0; left--) {
			transfer(end, is_record, true, size, false);
			transfer(end->other, is_record, false, size, false);
		}
	} else if (kind < 52) {
		wait_on(link);
	} else if (kind < 55 && is_record) {
		grant_or_revoke(end);
	} else if (kind < 60) {
		access_region(end);
	} else if (kind == 60) {
		service_turn();
	} else if (kind < 63) {
		service_fire(take_byte(script));
	} else if (take_below(script, 4) == 1) {
		link_end(link, ENDED_WRITING);
		link->ops->shutdown(link);
	}
}

static void play_link(unsigned lanes)
{
	const uint32_t ring = segment_ring_size(0, 0), bytes = lanes & LANE_BYTES ? ring : 0;
	const uint32_t records = lanes & LANE_RECORDS ? ring : 0;
	const struct segment_shape shape = { .byte_ring = { bytes, bytes }, .record_ring = { records, records } };
	struct end ends[SIDE_COUNT] = { { .other = &ends[1] }, { .other = &ends[0] } };
	int fds[SIDE_COUNT];
	connect_unix_pair(fds);
	memory_fd = segment_create(&shape);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		/* With no process id, no grant can lead to a copy by the kernel, whatever address it names. */
		const struct link common = { .path = PATH_SHM,
			                     .lanes = lanes,
			                     .peer.same_user = true,
			                     .fd = fds[side],
			                     .changed = ignore_change,
			                     .on_record = take_record,
			                     .owner = &ends[side] };
		require(segment_map(memory_fd, &shape, &ends[side].segment) == 0);
		require(shm_link_open(&common, &ends[side].segment, side, &ends[side].link) == 0);
	}
	while (script->left > 0) {
		maybe_scribble();
		act_on_link(&ends[take_flag(script)]);
	}
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		struct link *link = ends[side].link;
		service_turn();
		/* Whatever the memory says, the socket tells that the peer has gone. */
		require(side == 0 || (link->ops->ready(link, POLLIN, POLLRDHUP) & POLLRDHUP));
		link->ops->detach(link, &ends[side].remote);
		control_lock();
		link->ops->close(link, false);
		control_unlock();
	}
}

/* ---- A plain socket's rings ---- */

struct direction {
	struct plain_rings *writer, *reader;
	uint64_t written, read, seen_to;
	bool is_closed;
};

static void write_plain(struct direction *direction, size_t wanted)
{
	size_t size = wanted;
	char *room = plain_ring_reserve(&direction->writer->out, &size);
	if (!room)
		return;
	require(size > 0 && size <= wanted && is_within(direction->writer->mapping, room, size));
	memcpy(room, pattern_at(direction->written), size);
	maybe_scribble();
	bool is_accepted = plain_ring_commit(&direction->writer->out, size) != COMMIT_REFUSED;
	require(is_accepted != direction->is_closed || script->has_damaged);
	direction->written += is_accepted ? size : 0;
}

static void read_plain(struct direction *direction, size_t size)
{
	static const int choices[] = { 0, 0, MSG_PEEK, MSG_TRUNC };
	struct plain_ring *in = &direction->reader->in;
	int flags = choices[take_below(script, COUNT_OF(choices))];
	char *buffer = malloc(size);
	struct iov_cursor to = iov_of_buffer(buffer, size);
	ssize_t count = flags ? 0 : (ssize_t)plain_ring_read_one(in, buffer, size);
	if (count == 0)
		count = plain_ring_read(in, &to, flags,
		                        RING_LIVE | (direction->is_closed ? RING_CLOSED | RING_CLAIMED : 0));
	require(count <= (ssize_t)size && (count >= 0 || count == -ESTALE || count == -EPROTO));
	require(script->has_damaged || count == (ssize_t)min_size(size, direction->written - direction->read));
	if (count > 0 && flags != MSG_TRUNC)
		check_bytes(direction->read, buffer, (size_t)count);
	direction->read += count > 0 && flags != MSG_PEEK ? (size_t)count : 0;
	free(buffer);
}

/* What is replayed is exactly what was not read. */
static void close_and_replay(struct direction *direction)
{
	struct plain_ring *out = &direction->writer->out;
	struct ring_place place = { 0 };
	struct iovec pieces[8];
	uint64_t replayed = direction->read;
	if (direction->is_closed)
		return;
	direction->is_closed = true;
	require((plain_ring_close(out) && plain_ring_claim(out, &place)) || script->has_damaged);
	for (int used; replayed - direction->read <= PLAIN_RING_SIZE &&
	               (used = plain_ring_describe(out, &place, pieces, COUNT_OF(pieces))) > 0;
	     maybe_scribble()) {
		for (int i = 0; i < used; replayed += pieces[i++].iov_len) {
			require(is_within(direction->writer->mapping, pieces[i].iov_base, pieces[i].iov_len));
			check_bytes(replayed, pieces[i].iov_base, pieces[i].iov_len);
		}
	}
	require(script->has_damaged || replayed == direction->written);
}

static void act_on_direction(struct direction *direction)
{
	struct plain_ring *in = &direction->reader->in, *out = &direction->writer->out;
	size_t kind = take_below(script, 64);
	if (kind < 30) {
		write_plain(direction, take_flag(script) ? BYTES_MAX : take_size(script, BYTES_MAX));
	} else if (kind < 54) {
		read_plain(direction, take_size(script, PLAIN_RING_SIZE));
	} else if (kind < 60) {
		size_t unread = plain_ring_unread(in);
		bool has_record = plain_ring_has_record(in);
		require(unread <= (size_t)2 * PLAIN_RING_SIZE);
		require(script->has_damaged ||
		        (unread == direction->written - direction->read && has_record == (unread > 0)));
		plain_ring_has_grown(in, &direction->seen_to);
	} else if (kind < 63) {
		require(plain_ring_has_room(out) || script->has_damaged || direction->is_closed ||
		        direction->written > direction->read);
	} else {
		close_and_replay(direction);
	}
}

static void play_plain_socket(void)
{
	struct plain_rings ends[2];
	struct direction directions[] = { { .writer = &ends[0], .reader = &ends[1] },
		                          { .writer = &ends[1], .reader = &ends[0] } };
	memory_fd = plain_rings_create();
	for (int i = 0; i < 2; i++)
		require(plain_rings_map(memory_fd, i, &ends[i]) == 0);
	for (int i = 0; i < 2; i++) {
		plain_ring_consent(&ends[i].in, 0);
		require(plain_ring_open(&ends[!i].out, 0));
	}
	while (script->left > 0) {
		maybe_scribble();
		act_on_direction(&directions[take_flag(script)]);
	}
	for (int i = 0; i < 2; i++)
		close_and_replay(&directions[i]);
	for (int i = 0; i < 2; i++)
		plain_rings_unmap(&ends[i]);
}

static void run(struct input *input)
{
	script = input;
	take_fault_rate(input);
	unsigned lanes = (unsigned)take_below(input, (LANE_BYTES | LANE_RECORDS) + 1);
	if (lanes)
		play_link(lanes);
	else
		play_plain_socket();
	close(memory_fd);
	script = NULL;
}

static void set_up(void)
{
	setenv("SHUNT_SPIN", "0", true);
	region.fd = sealed_memory_create("region", REGION_SIZE);
	require(sealed_memory_map(region.fd, REGION_SIZE, PROT_READ | PROT_WRITE, (void **)&region.base) == 0);
}

const struct target target = { .set_up = set_up, .run = run, .short_runs = 1000 };

/* The records of a stream's mapped I/O, damaged between two ends. No write may land outside a mapping that is open. */
#include <stdlib.h>

#include "core/stream/mappings.h"
#include "fuzz/harness/target.h"
#include "fuzz/parts.h"

enum { SLOTS = 2, MAPPING_SIZE = 20 * KIB, HEAD_MAX = 64 };

static struct input *script;
static struct end {
	struct sock sock;
	struct link link;
	struct link_status status;
	char room[LINK_RECORD_BESIDE_BYTES_MAX];
} exposer, writer;

static void *reserve(struct link *link, size_t size)
{
	require(size <= LINK_RECORD_BESIDE_BYTES_MAX);
	return container_of(link, struct end, link)->room;
}

static void commit(struct link *link, size_t size, bool urgent)
{
	(void)urgent;
	struct end *from = container_of(link, struct end, link), *to = from == &writer ? &exposer : &writer;
	size = take_misbehaviour(script) ? take_size(script, sizeof from->room) : size;
	char *record = malloc(size);
	require(record);
	maybe_damage(script, memcpy(record, from->room, size),
	             min_size(size, take_flag(script) ? HEAD_MAX / 4 : HEAD_MAX));
	require(mapped_io_take_record(&to->sock, record, size) || script->has_damaged);
	free(record);
}

static int deliver(struct link *link, int limit)
{
	(void)link, (void)limit;
	return 0;
}

static void open_end(struct end *end)
{
	static const struct link_ops ops = { .reserve = reserve, .commit = commit, .deliver = deliver };
	end->link = (struct link){ .ops = &ops, .status = &end->status };
	end->sock.link = &end->link;
	list_init(&end->sock.mapped_buffers);
	require(mapped_io_open(&end->sock, SLOTS, SLOTS) == 0);
}

/* Each takes the place of the last in its slot, whose memory is freed for a sanitizer to watch. */
static void expose(size_t slot)
{
	struct mapped_io *io = exposer.sock.mapped_io;
	free(io->own[slot].base);
	io->own[slot] = (struct mapping){
		.generation = ++io->state->generations,
		.unannounced = true,
		.offset = slot * 2 * MAPPING_SIZE,
		.base = malloc(MAPPING_SIZE),
		.remote.grant = { .size = MAPPING_SIZE, .rights = RIGHT_WRITE, .way = WAY_SERVED },
	};
	io->state->own_used = SLOTS;
	io->state->unannounced++;
	require(io->own[slot].base && mapped_io_announce(&exposer.sock) == 0);
}

static void write_near_end(size_t slot)
{
	const struct mapping *mapping = &exposer.sock.mapped_io->own[slot];
	size_t size = take_size(script, MAPPING_SIZE), left = take_size(script, MAPPING_SIZE);
	struct iov_cursor from = iov_of_buffer(pattern_at(size), size);
	ssize_t count = mapped_io_write(&writer.sock, &from, mapping->offset + MAPPING_SIZE - left);
	require(count >= 0 && count <= (ssize_t)size);
	require(script->has_damaged ||
	        (count == (ssize_t)min_size(size, left) &&
	         memcmp(mapping->base + MAPPING_SIZE - left, pattern_at(size), (size_t)count) == 0));
}

void play_mapped_io(struct input *input)
{
	script = input;
	open_end(&exposer);
	open_end(&writer);
	for (size_t slot = 0; slot < SLOTS; slot++)
		expose(slot);
	while (input->left > 0) {
		size_t kind = take_below(input, 4);
		(kind ? write_near_end : expose)(take_below(input, SLOTS));
	}
	for (size_t slot = 0; slot < SLOTS; slot++)
		free(exposer.sock.mapped_io->own[slot].base);
	control_lock();
	mapped_io_close(&exposer.sock);
	mapped_io_close(&writer.sock);
	control_unlock();
}

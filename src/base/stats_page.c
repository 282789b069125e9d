#include "base/stats_page.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/deferral.h"
#include "base/own_fd.h"
#include "base/sandbox.h"

enum { CHUNK_SIZE = 64 * KIB, CHUNK_SLOTS = CHUNK_SIZE / STATS_SLOT_SIZE, CHUNKS_MAX = STATS_SLOTS_MAX / CHUNK_SLOTS };
enum { WORD_BITS = 64, NO_SLOT = 0 };

/* All under LEAF_STATS. The first chunk has the totals, which threads change with no lock, so it is never unmapped. The
 * others exist only while an entry does. */
static struct {
	uint32_t epoch, file_chunks, chunk_count, entry_count, serials;
	uint32_t first_open_word; /* of `taken`: all before it are full */
	int fd;
	struct stats_entry *chunks[CHUNKS_MAX];
	uint64_t taken[STATS_SLOTS_MAX / WORD_BITS];
} stats_page;
/* Takes the counts of connections for which the page had no room. */
static struct stats_entry dummy_entry;
static _Atomic(stats_visitor *) closing_visitor;

static struct stats_totals private_totals;
struct stats_totals *_Atomic stats_totals = &private_totals;

/* A child that no fork handler sees may still count in the first chunk, so that one is inherited. */
void stats_forget_parent(void)
{
	struct stats_totals *parents = atomic_exchange(&stats_totals, &private_totals);
	if (parents != &private_totals && !sandbox_is_known_to_forbid_essentials())
		munmap(stats_page.chunks[0], CHUNK_SIZE);
	memset(&private_totals, 0, sizeof private_totals);
}

static void enter(struct deferral *deferral)
{
	static struct fork_action on_fork = { .run = stats_forget_parent };
	deferral_begin(deferral);
	process_on_fork(&on_fork);
	leaf_lock(LEAF_STATS);
	if (stats_page.epoch != process_epoch) { /* a child has neither the mappings nor the descriptor */
		memset(stats_page.taken, 0, stats_page.chunk_count * CHUNK_SLOTS / CHAR_BIT);
		stats_page.chunk_count = stats_page.entry_count = stats_page.first_open_word = 0;
		stats_page.fd = -1;
		stats_page.epoch = process_epoch;
	}
}

static void leave(const struct deferral *deferral)
{
	while (stats_page.entry_count == 0 && stats_page.chunk_count > 1) {
		void *chunk = stats_page.chunks[--stats_page.chunk_count];
		sys(SYS_madvise, chunk, CHUNK_SIZE, MADV_REMOVE);
		munmap(chunk, CHUNK_SIZE);
	}
	leaf_unlock(LEAF_STATS);
	deferral_end(deferral);
}

/* Maps a chunk of the file, at `place` unless that is NULL. Returns NULL on failure. */
static void *map_chunk(uint32_t index, void *place)
{
	const size_t offset = (size_t)index * CHUNK_SIZE;
	struct rlimit file_size = { 0 };
	getrlimit(RLIMIT_FSIZE, &file_size); /* past which ftruncate would raise SIGXFSZ */
	if (index == stats_page.file_chunks &&
	    (file_size.rlim_cur < offset + CHUNK_SIZE || sys(SYS_ftruncate, stats_page.fd, offset + CHUNK_SIZE) != 0))
		return NULL;
	stats_page.file_chunks += index == stats_page.file_chunks;
	void *chunk = mmap(place, CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | (place ? MAP_FIXED : 0),
	                   stats_page.fd, (off_t)offset);
	return chunk == MAP_FAILED ? NULL : chunk;
}

/* Word by word, since other threads go on counting. A count that one makes meanwhile may be lost. */
static void copy_counts(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size / sizeof(uint64_t); i++)
		((_Atomic uint64_t *)to)[i] = ((const _Atomic uint64_t *)from)[i];
}

static bool make_first_chunk(void)
{
	struct stats_header *header = map_chunk(0, NULL);
	if (!header)
		return false;
	copy_counts(&header->totals, &private_totals, sizeof private_totals);
	header->tag = STATS_TAG;
	header->version = STATS_VERSION;
	header->slot_size = STATS_SLOT_SIZE;
	stats_page.chunks[stats_page.chunk_count++] = (void *)header;
	stats_page.taken[0] |= (1U << STATS_HEADER_SLOTS) - 1;
	stats_totals = &header->totals;
	return true;
}

/* Puts each chunk into the new file, at the address that it has. */
static bool move_chunks(void)
{
	for (uint32_t index = 0; index < stats_page.chunk_count; index++) {
		void *copy = map_chunk(index, NULL);
		if (!copy)
			return false;
		copy_counts(copy, stats_page.chunks[index], CHUNK_SIZE);
		munmap(copy, CHUNK_SIZE);
		if (!map_chunk(index, stats_page.chunks[index]))
			return false;
		if (index > 0)
			sys(SYS_madvise, stats_page.chunks[index], CHUNK_SIZE, MADV_DONTFORK);
	}
	return true;
}

/* Makes the page, or makes it anew if its descriptor was given back. */
static void create(void)
{
	const int fd = own_fd_private(sys(SYS_memfd_create, STATS_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	stats_page.fd = fd < 0 ? -1 : fd;
	stats_page.file_chunks = 0;
	/* Sealed, or whoever opened it could make our next count a SIGBUS. */
	if (fd < 0 || sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
	    !(stats_page.chunk_count > 0 ? move_chunks() : make_first_chunk()))
		own_fd_close(&stats_page.fd);
}

static void create_if_needed(void)
{
	if (stats_page.fd < 0 && stats_page.entry_count == 0)
		create();
}

void stats_show_totals(void)
{
	struct deferral deferral;
	enter(&deferral);
	create_if_needed();
	leave(&deferral);
}

static bool grow(void)
{
	void *chunk = stats_page.chunk_count < CHUNKS_MAX && stats_page.fd >= 0
	                      ? map_chunk(stats_page.chunk_count, NULL)
	                      : NULL;
	if (!chunk)
		return false;
	sys(SYS_madvise, chunk, CHUNK_SIZE, MADV_DONTFORK);
	stats_page.chunks[stats_page.chunk_count++] = chunk;
	return true;
}

static uint32_t take_slot(void)
{
	create_if_needed();
	for (uint32_t word = stats_page.first_open_word;
	     word * WORD_BITS < stats_page.chunk_count * CHUNK_SLOTS || grow(); word++)
		if (~stats_page.taken[word]) {
			uint32_t bit = (uint32_t)__builtin_ctzll(~stats_page.taken[word]);
			stats_page.taken[word] |= UINT64_C(1) << bit;
			stats_page.entry_count++;
			stats_page.first_open_word = word;
			return word * WORD_BITS + bit;
		}
	return NO_SLOT;
}

/* The increments are sequentially consistent, and pair with a reader's two copies. */
static void rewrite(struct stats_entry *entry, const struct stats_description *description, bool is_new)
{
	entry->revision++;
	atomic_thread_fence(memory_order_release); /* paired with the second copy: it finds the revision changed */
	if (is_new) {
		entry->sent.bytes = entry->sent.messages = entry->sent.sleeps = 0;
		entry->received.bytes = entry->received.messages = entry->received.sleeps = 0;
		entry->sent.way = STATS_NO_WAY;
		entry->serial = ++stats_page.serials;
	}
	entry->description = *description;
	entry->revision++;
}

static void set_reason(struct stats_description *description, const char *reason)
{
	size_t length = strnlen(reason, sizeof description->reason - 1);
	memcpy(description->reason, reason, length);
	description->reason[length] = '\0';
}

void stats_describe_fallback(struct stats_description *description, enum fallback_reason why, bool is_peers)
{
	description->path = STATS_TCP;
	description->why = (uint8_t)why;
	description->is_peers = is_peers;
	reason_text(why, is_peers, description->reason);
}

void stats_describe(struct stats_description *out, enum stats_face face, enum stats_path path, int fd,
                    const char *reason)
{
	struct stat status = { 0 };
	socklen_t size = sizeof out->peer;
	memset(out, 0, sizeof *out);
	out->face = (uint8_t)face;
	out->path = (uint8_t)path;
	set_reason(out, reason);
	if (fd < 0 || sys(SYS_fstat, fd, &status) != 0)
		return;
	out->inode = status.st_ino;
	out->local = ip_address_of_socket(fd);
	sys(SYS_getpeername, fd, &out->peer, &size);
}

bool stats_slot_open(struct stats_slot *stats_slot, const struct stats_description *description)
{
	struct deferral deferral;
	enter(&deferral);
	bool is_new = !stats_slot_is_open(stats_slot);
	if (is_new) {
		stats_slot->slot = take_slot();
		stats_slot->entry =
			stats_slot->slot
				? &stats_page.chunks[stats_slot->slot / CHUNK_SLOTS][stats_slot->slot % CHUNK_SLOTS]
				: &dummy_entry;
	}
	rewrite(stats_slot->entry, description, is_new);
	atomic_store_explicit(&stats_slot->epoch, process_epoch,
	                      memory_order_release); /* paired with stats_slot_is_open */
	leave(&deferral);
	return is_new;
}

void stats_slot_set_path(struct stats_slot *stats_slot, enum stats_path path, const char *reason)
{
	struct deferral deferral;
	if (!stats_slot_is_open(stats_slot))
		return;
	enter(&deferral);
	struct stats_description description = stats_slot->entry->description;
	description.path = (uint8_t)path;
	set_reason(&description, reason);
	/* A plain socket moves only while descriptors are plentiful, so one that was given back can be had again. */
	if (description.face == FACE_SOCKET && stats_page.fd < 0)
		create();
	rewrite(stats_slot->entry, &description, false);
	leave(&deferral);
}

void stats_slot_set_fallback(struct stats_slot *stats_slot, enum fallback_reason why, bool is_peers)
{
	struct deferral deferral;
	if (!stats_slot_is_open(stats_slot))
		return;
	enter(&deferral);
	struct stats_description description = stats_slot->entry->description;
	stats_describe_fallback(&description, why, is_peers);
	rewrite(stats_slot->entry, &description, false);
	leave(&deferral);
}

static void add_to_totals(const struct stats_entry *entry, enum stats_path path)
{
	struct stats_path_totals *totals = &stats_totals->paths[path];
	totals->connections++;
	totals->bytes[FLOW_SENT] += entry->sent.bytes;
	totals->bytes[FLOW_RECEIVED] += entry->received.bytes;
	stats_totals->fallbacks[DISABLED_AT_CONNECT] += path >= STATS_TCP;
}

void stats_slot_close(struct stats_slot *stats_slot)
{
	struct deferral deferral;
	if (!stats_slot_is_open(stats_slot))
		return;
	stats_slot->epoch = 0;
	if (stats_slot->slot == NO_SLOT)
		return;
	enter(&deferral);
	stats_visitor *visitor = closing_visitor;
	if (visitor)
		visitor(stats_slot->entry);
	const uint8_t face = stats_slot->entry->description.face, path = stats_slot->entry->description.path;
	rewrite(stats_slot->entry, &(struct stats_description){ .face = FACE_NONE }, false);
	/* After the entry has gone, and a reader takes the totals before the entries: so it counts no byte twice. */
	if (stats_counts_at_close(face, path) && path < STATS_PATH_COUNT)
		add_to_totals(stats_slot->entry, path);
	stats_page.taken[stats_slot->slot / WORD_BITS] &= ~(UINT64_C(1) << stats_slot->slot % WORD_BITS);
	stats_page.entry_count--;
	stats_page.first_open_word = (uint32_t)min_size(stats_page.first_open_word, stats_slot->slot / WORD_BITS);
	leave(&deferral);
}

void stats_watch_closing(stats_visitor *visitor)
{
	closing_visitor = visitor;
}

void stats_visit_open(void)
{
	struct deferral deferral;
	enter(&deferral);
	stats_visitor *visitor = atomic_exchange(&closing_visitor, NULL);
	for (uint32_t slot = STATS_HEADER_SLOTS; visitor && slot < stats_page.chunk_count * CHUNK_SLOTS; slot++)
		if (stats_page.taken[slot / WORD_BITS] >> slot % WORD_BITS & 1)
			visitor(&stats_page.chunks[slot / CHUNK_SLOTS][slot % CHUNK_SLOTS]);
	leave(&deferral);
}

void stats_move_descriptor(int fd)
{
	struct deferral deferral;
	enter(&deferral);
	if (stats_page.fd == fd) {
		int moved = own_fd_private(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
		own_fd_close(&stats_page.fd);
		stats_page.fd = moved < 0 ? -1 : moved;
	}
	leave(&deferral);
}

void stats_give_back_descriptor(void)
{
	struct deferral deferral;
	enter(&deferral);
	own_fd_close(&stats_page.fd);
	leave(&deferral);
}

#include "base/stats_page.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/own_fd.h"
#include "base/signals.h"

enum { CHUNK_SIZE = 64 * KIB, CHUNK_SLOTS = CHUNK_SIZE / STATS_SLOT_SIZE, CHUNKS_MAX = STATS_SLOTS_MAX / CHUNK_SLOTS };
enum { WORD_BITS = 64, NO_SLOT = 0 };

/* All under LEAF_STATS. The pages exist only while an entry does. */
static struct {
	uint32_t epoch, chunk_count, entry_count, serials;
	uint32_t first_open_word; /* of `taken`: all before it are full */
	int fd;
	struct stats_entry *chunks[CHUNKS_MAX];
	uint64_t taken[STATS_SLOTS_MAX / WORD_BITS];
} stats_page;
/* Takes the counts of connections for which the page had no room. */
static struct stats_entry dummy_entry;
static _Atomic(stats_visitor *) closing_visitor;

static void enter(struct blocked_signals *signals)
{
	signals_block(signals);
	leaf_lock(LEAF_STATS);
	if (stats_page.epoch != process_epoch) { /* a child has neither the mappings nor the descriptor */
		memset(stats_page.taken, 0, stats_page.chunk_count * CHUNK_SLOTS / CHAR_BIT);
		stats_page.chunk_count = stats_page.entry_count = stats_page.first_open_word = 0;
		stats_page.fd = -1;
		stats_page.epoch = process_epoch;
	}
}

static void leave(const struct blocked_signals *signals)
{
	if (stats_page.entry_count == 0) {
		for (; stats_page.chunk_count > 0; stats_page.chunk_count--)
			munmap(stats_page.chunks[stats_page.chunk_count - 1], CHUNK_SIZE);
		own_fd_close(&stats_page.fd);
	}
	leaf_unlock(LEAF_STATS);
	signals_restore(signals);
}

static bool create(void)
{
	int fd = own_fd_private(sys(SYS_memfd_create, STATS_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	stats_page.fd = fd < 0 ? -1 : fd;
	/* Sealed, or whoever opened it could make our next count a SIGBUS. */
	return fd >= 0 && sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
}

static bool grow(void)
{
	const size_t offset = (size_t)stats_page.chunk_count * CHUNK_SIZE;
	struct rlimit file_size = { 0 };
	getrlimit(RLIMIT_FSIZE, &file_size); /* past which ftruncate would raise SIGXFSZ */
	if (stats_page.chunk_count == CHUNKS_MAX || file_size.rlim_cur < offset + CHUNK_SIZE ||
	    (stats_page.fd < 0 && (stats_page.chunk_count > 0 || !create())) ||
	    sys(SYS_ftruncate, stats_page.fd, offset + CHUNK_SIZE) != 0)
		return false;
	void *chunk = mmap(NULL, CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, stats_page.fd, (off_t)offset);
	if (chunk == MAP_FAILED)
		return false;
	sys(SYS_madvise, chunk, CHUNK_SIZE, MADV_DONTFORK);
	if (stats_page.chunk_count == 0) {
		*(struct stats_header *)chunk = (struct stats_header){ STATS_TAG, STATS_VERSION, STATS_SLOT_SIZE };
		stats_page.taken[0] |= 1;
	}
	stats_page.chunks[stats_page.chunk_count++] = chunk;
	return true;
}

static uint32_t take_slot(void)
{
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
	struct blocked_signals signals;
	enter(&signals);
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
	leave(&signals);
	return is_new;
}

void stats_slot_set_path(struct stats_slot *stats_slot, enum stats_path path, const char *reason)
{
	struct blocked_signals signals;
	if (!stats_slot_is_open(stats_slot))
		return;
	enter(&signals);
	struct stats_description description = stats_slot->entry->description;
	description.path = (uint8_t)path;
	set_reason(&description, reason);
	rewrite(stats_slot->entry, &description, false);
	leave(&signals);
}

void stats_slot_close(struct stats_slot *stats_slot)
{
	struct blocked_signals signals;
	if (!stats_slot_is_open(stats_slot))
		return;
	stats_slot->epoch = 0;
	if (stats_slot->slot == NO_SLOT)
		return;
	enter(&signals);
	stats_visitor *visitor = closing_visitor;
	if (visitor)
		visitor(stats_slot->entry);
	rewrite(stats_slot->entry, &(struct stats_description){ .face = FACE_NONE }, false);
	stats_page.taken[stats_slot->slot / WORD_BITS] &= ~(UINT64_C(1) << stats_slot->slot % WORD_BITS);
	stats_page.entry_count--;
	stats_page.first_open_word = (uint32_t)min_size(stats_page.first_open_word, stats_slot->slot / WORD_BITS);
	leave(&signals);
}

void stats_watch_closing(stats_visitor *visitor)
{
	closing_visitor = visitor;
}

void stats_visit_open(void)
{
	struct blocked_signals signals;
	enter(&signals);
	stats_visitor *visitor = atomic_exchange(&closing_visitor, NULL);
	for (uint32_t slot = 1; visitor && slot < stats_page.chunk_count * CHUNK_SLOTS; slot++)
		if (stats_page.taken[slot / WORD_BITS] >> slot % WORD_BITS & 1)
			visitor(&stats_page.chunks[slot / CHUNK_SLOTS][slot % CHUNK_SLOTS]);
	leave(&signals);
}

void stats_move_descriptor(int fd)
{
	struct blocked_signals signals;
	enter(&signals);
	if (stats_page.fd == fd) {
		int moved = own_fd_private(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
		own_fd_close(&stats_page.fd);
		stats_page.fd = moved < 0 ? -1 : moved;
	}
	leave(&signals);
}

void stats_give_back_descriptor(void)
{
	struct blocked_signals signals;
	enter(&signals);
	own_fd_close(&stats_page.fd);
	leave(&signals);
}

#include "base/ledger.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/own_fd.h"
#include "base/signals.h"

enum { CHUNK_SIZE = 64 * KIB, CHUNK_SLOTS = CHUNK_SIZE / LEDGER_SLOT, CHUNKS_MAX = LEDGER_SLOTS_MAX / CHUNK_SLOTS };
enum { WORD_BITS = 64, NO_SLOT = 0 };

/* All under LEAF_LEDGER. The pages exist only while an entry does. */
static struct {
	uint32_t epoch, chunk_count, entry_count, serials;
	uint32_t first_open_word; /* of `taken`: all before it are full */
	int fd;
	struct ledger_entry *chunks[CHUNKS_MAX];
	uint64_t taken[LEDGER_SLOTS_MAX / WORD_BITS];
} ledger;
/* For the accounts that have no slot. */
static struct ledger_entry nowhere;
static _Atomic(ledger_reader *) closing_reader;

static void enter(struct held_signals *signals)
{
	signals_hold(signals);
	leaf_lock(LEAF_LEDGER);
	if (ledger.epoch != process_epoch) { /* a child has neither the mappings nor the descriptor */
		memset(ledger.taken, 0, ledger.chunk_count * CHUNK_SLOTS / CHAR_BIT);
		ledger.chunk_count = ledger.entry_count = ledger.first_open_word = 0;
		ledger.fd = -1;
		ledger.epoch = process_epoch;
	}
}

static void leave(const struct held_signals *signals)
{
	if (ledger.entry_count == 0) {
		for (; ledger.chunk_count > 0; ledger.chunk_count--)
			munmap(ledger.chunks[ledger.chunk_count - 1], CHUNK_SIZE);
		own_fd_close(&ledger.fd);
	}
	leaf_unlock(LEAF_LEDGER);
	signals_release(signals);
}

static bool create(void)
{
	int fd = own_fd_private(sys(SYS_memfd_create, LEDGER_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	ledger.fd = fd < 0 ? -1 : fd;
	/* Sealed, or whoever opened it could make our next count a SIGBUS. */
	return fd >= 0 && sys(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) == 0;
}

static bool grow(void)
{
	const size_t offset = (size_t)ledger.chunk_count * CHUNK_SIZE;
	struct rlimit file_size = { 0 };
	getrlimit(RLIMIT_FSIZE, &file_size); /* past which ftruncate would raise SIGXFSZ */
	if (ledger.chunk_count == CHUNKS_MAX || file_size.rlim_cur < offset + CHUNK_SIZE ||
	    (ledger.fd < 0 && (ledger.chunk_count > 0 || !create())) ||
	    sys(SYS_ftruncate, ledger.fd, offset + CHUNK_SIZE) != 0)
		return false;
	void *chunk = mmap(NULL, CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, ledger.fd, (off_t)offset);
	if (chunk == MAP_FAILED)
		return false;
	sys(SYS_madvise, chunk, CHUNK_SIZE, MADV_DONTFORK);
	if (ledger.chunk_count == 0) {
		*(struct ledger_head *)chunk = (struct ledger_head){ LEDGER_TAG, LEDGER_VERSION, LEDGER_SLOT };
		ledger.taken[0] |= 1;
	}
	ledger.chunks[ledger.chunk_count++] = chunk;
	return true;
}

static uint32_t take_slot(void)
{
	for (uint32_t word = ledger.first_open_word; word * WORD_BITS < ledger.chunk_count * CHUNK_SLOTS || grow();
	     word++)
		if (~ledger.taken[word]) {
			uint32_t bit = (uint32_t)__builtin_ctzll(~ledger.taken[word]);
			ledger.taken[word] |= UINT64_C(1) << bit;
			ledger.entry_count++;
			ledger.first_open_word = word;
			return word * WORD_BITS + bit;
		}
	return NO_SLOT;
}

/* The increments are sequentially consistent, and pair with a reader's two copies. */
static void rewrite(struct ledger_entry *entry, const struct ledger_description *description, bool is_new)
{
	entry->revision++;
	atomic_thread_fence(memory_order_release); /* paired with the second copy: it finds the revision changed */
	if (is_new) {
		entry->sent.bytes = entry->sent.messages = entry->sent.sleeps = 0;
		entry->received.bytes = entry->received.messages = entry->received.sleeps = 0;
		entry->serial = ++ledger.serials;
	}
	entry->description = *description;
	entry->revision++;
}

static void set_reason(struct ledger_description *description, const char *reason)
{
	size_t length = strnlen(reason, sizeof description->reason - 1);
	memcpy(description->reason, reason, length);
	description->reason[length] = '\0';
}

void ledger_describe(struct ledger_description *out, enum ledger_face face, enum ledger_path path, int fd,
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

bool account_open(struct account *account, const struct ledger_description *description)
{
	struct held_signals signals;
	enter(&signals);
	bool is_new = !account_is_open(account);
	if (is_new) {
		account->slot = take_slot();
		account->entry = account->slot
		                         ? &ledger.chunks[account->slot / CHUNK_SLOTS][account->slot % CHUNK_SLOTS]
		                         : &nowhere;
	}
	rewrite(account->entry, description, is_new);
	atomic_store_explicit(&account->epoch, process_epoch, memory_order_release); /* paired with account_is_open */
	leave(&signals);
	return is_new;
}

void account_set_path(struct account *account, enum ledger_path path, const char *reason)
{
	struct held_signals signals;
	if (!account_is_open(account))
		return;
	enter(&signals);
	struct ledger_description description = account->entry->description;
	description.path = (uint8_t)path;
	set_reason(&description, reason);
	rewrite(account->entry, &description, false);
	leave(&signals);
}

void account_close(struct account *account)
{
	struct held_signals signals;
	if (!account_is_open(account))
		return;
	account->epoch = 0;
	if (account->slot == NO_SLOT)
		return;
	enter(&signals);
	ledger_reader *reader = closing_reader;
	if (reader)
		reader(account->entry);
	rewrite(account->entry, &(struct ledger_description){ .face = FACE_NONE }, false);
	ledger.taken[account->slot / WORD_BITS] &= ~(UINT64_C(1) << account->slot % WORD_BITS);
	ledger.entry_count--;
	ledger.first_open_word = (uint32_t)min_size(ledger.first_open_word, account->slot / WORD_BITS);
	leave(&signals);
}

void ledger_show_closing(ledger_reader *reader)
{
	closing_reader = reader;
}

void ledger_show_rest(void)
{
	struct held_signals signals;
	enter(&signals);
	ledger_reader *reader = atomic_exchange(&closing_reader, NULL);
	for (uint32_t slot = 1; reader && slot < ledger.chunk_count * CHUNK_SLOTS; slot++)
		if (ledger.taken[slot / WORD_BITS] >> slot % WORD_BITS & 1)
			reader(&ledger.chunks[slot / CHUNK_SLOTS][slot % CHUNK_SLOTS]);
	leave(&signals);
}

void ledger_step_aside(int fd)
{
	struct held_signals signals;
	enter(&signals);
	if (ledger.fd == fd) {
		int moved = own_fd_private(sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
		own_fd_close(&ledger.fd);
		ledger.fd = moved < 0 ? -1 : moved;
	}
	leave(&signals);
}

void ledger_give_back_descriptor(void)
{
	struct held_signals signals;
	enter(&signals);
	own_fd_close(&ledger.fd);
	leave(&signals);
}

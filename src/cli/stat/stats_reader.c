#include "cli/stat/stats_reader.h"

#include "cli/stat/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BATCH_SLOTS = 128, TRIES = 8 };

static const char foreign[] = "its file named " STATS_MEMFD_NAME " does not hold shunt's counters";

/* Compares the file's device with that of a new memfd. AT_STATX_DONT_SYNC avoids asking the file's own file system,
 * which might never answer. */
static bool is_memfd(int fd)
{
	struct statx ours, theirs;
	const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC, sample = memfd_create("sample", MFD_CLOEXEC);
	if (sample < 0)
		return false;
	const bool known =
		statx(sample, "", flags, STATX_TYPE, &ours) == 0 && statx(fd, "", flags, STATX_TYPE, &theirs) == 0;
	close(sample);
	return known && S_ISREG(theirs.stx_mode) && theirs.stx_dev_major == ours.stx_dev_major &&
	       theirs.stx_dev_minor == ours.stx_dev_minor;
}

/* Opens the stats page, or returns -1. The file is first opened with O_PATH and checked, since opening a FIFO or a
 * device can block or have side effects. */
static int open_stats_page(int folder, const char *name, char warning[WARNING_MAX])
{
	char path[sizeof "/proc/self/fd/" + 10], target[sizeof "/memfd:" STATS_MEMFD_NAME] = "";
	int fd = -1, pinned = openat(folder, name, O_PATH | O_CLOEXEC);
	if (pinned < 0)
		return -1;
	snprintf(path, sizeof path, "/proc/self/fd/%u", (unsigned)pinned);
	/* Check the name again. Since the folder was listed, the process may have closed its stats page and reused the
	 * descriptor number. */
	if (readlink(path, target, sizeof target - 1) > 0 && strcmp(target, "/memfd:" STATS_MEMFD_NAME) == 0) {
		if (!is_memfd(pinned))
			snprintf(warning, WARNING_MAX, "%s", foreign);
		else if ((fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
			snprintf(warning, WARNING_MAX, "its counters cannot be opened: %s", strerror(errno));
	}
	close(pinned);
	return fd;
}

static bool read_header(int fd, struct stats_header *head, char warning[WARNING_MAX])
{
	const ssize_t size = pread(fd, head, sizeof *head, 0);
	/* A stats page that is still being created is empty, or has only part of its header. That needs no warning. */
	if (size <= 0 || !head->tag || (head->tag == STATS_TAG && (!head->version || !head->slot_size)))
		return false;
	if (head->tag == STATS_TAG && head->version > STATS_VERSION)
		snprintf(warning, WARNING_MAX,
		         "its counters are of version %u, and this shunt reads version %d: use a newer shunt",
		         head->version, STATS_VERSION);
	else if (head->tag != STATS_TAG || head->slot_size != STATS_SLOT_SIZE)
		snprintf(warning, WARNING_MAX, "%s", foreign);
	else
		return true;
	return false;
}

static size_t copy_slots(int fd, size_t slot, size_t count, struct stats_entry *out)
{
	const ssize_t size = pread(fd, out, count * STATS_SLOT_SIZE, (off_t)(slot * STATS_SLOT_SIZE));
	return size < 0 ? 0 : (size_t)size / STATS_SLOT_SIZE;
}

/* Whether two reads of a slot are consistent: the revision is even, and equal in both. pread copies bytes in no
 * promised order, so every field that the revision guards is compared too. */
static bool copies_agree(const struct stats_entry *first, const struct stats_entry *second)
{
	const size_t guarded = offsetof(struct stats_entry, revision);
	return first->revision % 2 == 0 &&
	       memcmp((const char *)first + guarded, (const char *)second + guarded, STATS_SLOT_SIZE - guarded) == 0;
}

/* Reads a slot again until two copies agree. False if it keeps changing, as while its connection opens, closes or
 * changes path. */
static bool reread_until_stable(int fd, size_t slot, struct stats_entry *first, struct stats_entry *second)
{
	for (int tries = 0; !copies_agree(first, second); tries++)
		if (tries == TRIES || !copy_slots(fd, slot, 1, first) || !copy_slots(fd, slot, 1, second))
			return false;
	return true;
}

static bool is_valid_flow(const struct stats_flow *flow)
{
	return (flow->bytes | flow->messages | flow->sleeps) <= INT64_MAX;
}

static bool is_valid(const struct stats_entry *entry)
{
	return entry->description.face < FACE_COUNT && entry->description.path < STATS_PATH_COUNT &&
	       entry->sent.way < STATS_WAY_COUNT && is_valid_flow(&entry->sent) && is_valid_flow(&entry->received);
}

/* A page of version 1 has no codes. */
static enum fallback_reason reason_in(const struct stats_description *description, uint32_t version)
{
	if (description->face != FACE_SOCKET && description->face != FACE_PROCESS)
		return DISABLED_AT_CONNECT;
	return version > 1 && description->why < RECORDED_REASONS ? description->why : FALLBACK_UNKNOWN;
}

/* Sums stay within what JSON's readers take. */
static void add_count(uint64_t *sum, uint64_t amount)
{
	*sum = amount <= INT64_MAX - *sum ? *sum + amount : INT64_MAX;
}

static void add_counts(struct path_counts *sums, uint64_t ended, uint64_t sent, uint64_t received)
{
	add_count(&sums->ended, ended);
	add_count(&sums->sent, sent);
	add_count(&sums->received, received);
}

static void take_totals(const struct stats_totals *totals, struct total_counts *out)
{
	for (size_t path = 0; path <= STATS_PATH_COUNT; path++) {
		const struct stats_path_totals *own =
			path < STATS_PATH_COUNT ? &totals->paths[path] : &totals->short_lived;
		add_counts(&out->paths[path < STATS_PATH_COUNT ? path : STATS_TCP], own->connections, own->bytes[0],
		           own->bytes[1]);
	}
	add_count(&out->fallbacks[FALLBACK_SHORT], totals->short_lived.connections);
	for (unsigned why = 0; why < RECORDED_REASONS; why++)
		add_count(&out->fallbacks[reason_words(why) == reason_words(FALLBACK_UNKNOWN) ? FALLBACK_UNKNOWN : why],
		          totals->fallbacks[why]);
}

static int add_row(struct stats_copy *copy, const struct stats_entry *entry, uint32_t version)
{
	const struct stats_description *description = &entry->description;
	struct row row = {
		.serial = entry->serial,
		.inode = description->inode,
		.face = description->face,
		.path = description->path,
		.way = entry->sent.way,
		.why = reason_in(description, version),
		.is_peers = description->is_peers != 0,
		.knows_bytes = true,
		.knows_messages = true,
		.sent = { entry->sent.bytes, entry->sent.messages, entry->sent.sleeps },
		.received = { entry->received.bytes, entry->received.messages, entry->received.sleeps },
		.local = row_address_of(&description->local),
		.peer = row_address_of(&description->peer),
	};
	memcpy(row.reason, description->reason, sizeof row.reason - 1);
	text_clean(row.reason);
	if (stats_counts_at_close(row.face, row.path))
		add_counts(&copy->totals.paths[row.path], 0, row.sent.bytes, row.received.bytes);
	return array_append(&copy->rows, &row, sizeof row);
}

static int read_entries(int fd, uint32_t version, struct stats_copy *copy)
{
	static struct stats_entry first[BATCH_SLOTS], second[BATCH_SLOTS];
	size_t damaged = 0, count = BATCH_SLOTS;
	for (size_t start = 0; count == BATCH_SLOTS && start < STATS_SLOTS_MAX; start += BATCH_SLOTS) {
		count = copy_slots(fd, start, copy_slots(fd, start, BATCH_SLOTS, first), second);
		for (size_t i = start > 0 ? 0 : version > 1 ? STATS_HEADER_SLOTS : 1; i < count; i++) {
			if (!reread_until_stable(fd, start + i, &first[i], &second[i]) ||
			    second[i].description.face == FACE_NONE)
				continue;
			if (!is_valid(&second[i]))
				damaged++;
			else if (add_row(copy, &second[i], version) != 0)
				return FAILED;
		}
	}
	if (damaged)
		snprintf(copy->warning, WARNING_MAX, "its counters have %zu damaged %s", damaged,
		         damaged == 1 ? "entry" : "entries");
	return 0;
}

int read_stats_page(int folder, const char *name, struct stats_copy *out)
{
	struct stats_header head = { 0 };
	const int fd = open_stats_page(folder, name, out->warning);
	if (fd < 0)
		return 0;
	out->is_read = read_header(fd, &head, out->warning);
	out->has_totals = out->is_read && head.version > 1;
	if (out->has_totals)
		take_totals(&head.totals, &out->totals);
	const int result = out->is_read ? read_entries(fd, head.version, out) : 0;
	close(fd);
	return result;
}

/* Linux does not say who else holds an open file. So this searches the descriptors of every process that has started
 * since the loan, unless its ancestry shows that it is no heir. One that cannot be read counts as a holder. */
#include "core/plain/table/heirs.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/listing.h"
#include "base/process.h"
#include "base/sandbox.h"
#include "base/small_file.h"

enum {
	TICKS_A_SECOND = 100, /* USER_HZ */
	SOCKET_BITS = 1 << 16,
	ANCESTORS_MAX = 64,
	LATE_ROUNDS_MAX = 8,
	LATE_PROCESSES_MAX = 256,
	PAUSE_FACTOR = 50, /* searches take at most a fiftieth of the time */
	KERNEL_THREAD = 0x00200000,
};

/* What the last search found, which serves every socket. In a critical section. */
static struct search {
	uint64_t since, next_at;
	uint32_t number; /* counts the searches */
	bool is_in_doubt;
	bool is_wide; /* it ignored ancestry, which rules a process out only for heirs that we started */
	/* A bit for each socket that was found. Two may share one, but hardly in two searches running. */
	uint8_t sockets[SOCKET_BITS / 8];
} search;

static _Atomic uint32_t spawns_under_way;

uint64_t heirs_clock(void)
{
	struct timespec now = { 0 };
	clock_gettime(CLOCK_BOOTTIME, &now);
	return duration_of_timespec(&now) / (SECOND / TICKS_A_SECOND) + 1;
}

void heirs_begin_spawn(void)
{
	spawns_under_way++;
}

void heirs_end_spawn(void)
{
	spawns_under_way--;
}

void heirs_forget_parent(void)
{
	spawns_under_way = 0;
}

struct process {
	int parent;
	bool is_new, has_no_files; /* started since the loan; is a kernel thread, or has exited */
	bool has_lost_leader;      /* its first thread has exited, which hides its descriptors */
};

/* Reads /proc/PID/stat. Returns 0, or a negative errno. */
static int read_process(int id, struct process *out)
{
	enum { PARENT = 4, FLAGS = 9, THREADS = 20, START = 22 };
	char path[32], text[512];
	unsigned long long fields[START + 1] = { 0 };
	snprintf(path, sizeof path, "/proc/%d/stat", id);
	ssize_t size = small_file_read(AT_FDCWD, path, text, sizeof text);
	char *at = strrchr(text, ')'); /* the name before it may hold anything */
	if (size <= 0 || !at || strlen(at) < sizeof ") R")
		return size < 0 ? (int)size : -EPROTO;
	bool is_zombie = at[2] == 'Z' || at[2] == 'X';
	at += strlen(") R");
	for (int field = PARENT; field <= START; field++)
		fields[field] = strtoull(at, &at, 10);
	*out = (struct process){ .parent = (int)fields[PARENT],
		                 .is_new = fields[START] + 1 >= search.since,
		                 .has_no_files = (fields[FLAGS] & KERNEL_THREAD) || (is_zombie && fields[THREADS] <= 1),
		                 .has_lost_leader = is_zombie };
	return 0;
}

static bool has_gone(int error)
{
	return error == -ENOENT || error == -ESRCH;
}

static bool is_us_or_our_ancestor(int id)
{
	struct process process = { .parent = process_id() };
	for (int depth = 0; process.parent != id; depth++)
		if (process.parent == 0)
			return false;
		else if (depth == ANCESTORS_MAX || read_process(process.parent, &process) != 0)
			return true;
	return true;
}

/* An heir's oldest new ancestor is our child, or else an orphan that one of our ancestors has adopted. */
static bool may_be_heir(struct process process)
{
	for (int depth = 0; depth < ANCESTORS_MAX; depth++) {
		int parent = process.parent;
		if (parent == 0) /* it has entered our PID namespace from outside */
			return false;
		if (read_process(parent, &process) != 0)
			return true;
		if (!process.is_new || parent == process_id())
			return is_us_or_our_ancestor(parent);
	}
	return true;
}

static uint32_t bit_for(uint64_t inode)
{
	return (uint32_t)(inode * (UINT64_C(0x9e3779b97f4a7c15) * (2 * search.number + 1)) >> 32) % SOCKET_BITS;
}

static void add_socket(uint64_t inode)
{
	search.sockets[bit_for(inode) / 8] |= (uint8_t)(1U << bit_for(inode) % 8);
}

/* Adds the process's sockets to the search. Returns 0, or a negative errno. */
static int list_sockets(int id)
{
	static const char prefix[] = "socket:[";
	char text[32];
	struct listing listing;
	snprintf(text, sizeof text, "/proc/%d/fd", id);
	listing_open(&listing, AT_FDCWD, text);
	for (const char *name; !listing.error && (name = listing_next(&listing));) {
		memset(text, 0, sizeof text);
		int size = name[0] == '.' ? 0 : sys(SYS_readlinkat, listing.fd, name, text, sizeof text - 1);
		bool is_socket = strncmp(text, prefix, strlen(prefix)) == 0;
		if (size < 0) /* a descriptor that has just closed may have a duplicate that the listing has passed */
			listing.error = has_gone(size) ? -EAGAIN : size;
		else if (is_socket)
			add_socket(strtoull(text + strlen(prefix), NULL, 10));
	}
	listing_close(&listing);
	return listing.error;
}

static void examine(int id)
{
	struct process process = { 0 };
	int error = id == process_id() ? -ESRCH : read_process(id, &process);
	if (error) {
		search.is_in_doubt |= !has_gone(error);
	} else if (process.is_new && !process.has_no_files && (search.is_wide || may_be_heir(process))) {
		error = process.has_lost_leader ? -EACCES : list_sockets(id);
		search.is_in_doubt |= error && !has_gone(error);
	}
}

/* The id that the kernel gave out last, or -1. */
static int last_id(void)
{
	char text[128];
	small_file_read(AT_FDCWD, "/proc/loadavg", text, sizeof text);
	const char *space = strrchr(text, ' ');
	return space ? (int)strtol(space, NULL, 10) : -1;
}

/* A /proc of another PID namespace names other processes, and one that hides other users' hides process 1. */
static bool proc_shows_all(void)
{
	char text[16] = "";
	struct process first;
	return sys(SYS_readlinkat, AT_FDCWD, "/proc/self", text, sizeof text - 1) > 0 &&
	       strtol(text, NULL, 10) == process_id() && read_process(1, &first) == 0;
}

static bool is_our_thread(int id)
{
	return sys(SYS_tgkill, process_id(), id, 0) == 0;
}

/* An heir may fork and exit while we look elsewhere. So the ids that were given out meanwhile are examined too, until
 * there are no more. False if they keep coming. */
static bool examine_latecomers(int examined_to)
{
	for (int round = 0; examined_to >= 0 && round < LATE_ROUNDS_MAX; round++) {
		int last = last_id();
		if (last <= examined_to || last - examined_to > LATE_PROCESSES_MAX)
			return last == examined_to;
		while (examined_to < last)
			if (!is_our_thread(++examined_to))
				examine(examined_to);
	}
	return false;
}

static bool needs_wide_search(const struct loans *loans)
{
	return loans->parent != process_id();
}

static void search_for(const struct loans *loans)
{
	uint64_t began_at = clock_now();
	struct listing listing;
	search.since = loans->since;
	search.is_wide = needs_wide_search(loans);
	search.number++;
	memset(search.sockets, 0, sizeof search.sockets);
	search.is_in_doubt = !sandbox_allows(SYS_getdents64) || !sandbox_allows(SYS_readlinkat) || !proc_shows_all();
	int last = last_id();
	listing_open(&listing, AT_FDCWD, "/proc");
	for (const char *name; !search.is_in_doubt && (name = listing_next(&listing));)
		if (name[0] >= '1' && name[0] <= '9')
			examine((int)strtol(name, NULL, 10));
	listing_close(&listing);
	search.is_in_doubt = search.is_in_doubt || listing.error || !examine_latecomers(last);
	search.next_at = deadline_after(PAUSE_FACTOR * (clock_now() - began_at));
}

/* A search counts only if it began after the last loan had been seen, when all of the heirs existed. */
static bool search_has_cleared(const struct loans *loans, int fd)
{
	struct stat status = { 0 };
	if (search.number == loans->searches_before || search.since > loans->since || search.is_in_doubt ||
	    (needs_wide_search(loans) && !search.is_wide) || sys(SYS_fstat, fd, &status) != 0)
		return false;
	return !(search.sockets[bit_for(status.st_ino) / 8] >> bit_for(status.st_ino) % 8 & 1);
}

/* Several forked holders may call this at once. */
void loans_add(struct loans *loans, struct heir heir)
{
	uint64_t since = 0;
	int parent = 0;
	while (!atomic_compare_exchange_weak(&loans->since, &since, heir.since) && (!since || heir.since < since))
		;
	if (!atomic_compare_exchange_strong(&loans->parent, &parent, heir.parent) && parent != heir.parent)
		loans->parent = -1;
	loans->made++; /* last, paired with loans_are_open: a loan that it has not counted stays open */
}

bool loans_are_open(struct loans *loans, int fd)
{
	uint32_t made = loans->made;
	if (made == loans->ended)
		return false;
	if (spawns_under_way)
		return true;
	if (made != loans->seen || loans->seen_by != process_id()) {
		loans->seen = made;
		loans->seen_by = process_id();
		loans->searches_before = search.number;
	}
	if (!search_has_cleared(loans, fd) && time_until(search.next_at) == 0)
		search_for(loans);
	if (!search_has_cleared(loans, fd))
		return true;
	loans->since = 0;
	loans->parent = 0;
	loans->ended = made;
	return false;
}

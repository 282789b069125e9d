/* What a process still holds after a round. An abstract name lasts as long as its socket, so those are counted too. */
#include "crashes/campaign/board.h"
#include "support/suite.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The service thread with its two descriptors. The stats page stays too, and is not counted. */
static const struct inventory of_any_process = { .other_descriptors = 2, .threads = 1 };
/* An open device and its connection manager, as docs/reference/limits.md has them. */
static const struct inventory of_device = { .other_descriptors = 5 };
#define STATS_PAGE "memfd:shunt-ledger"

static void count_descriptors(struct inventory *inventory, FILE *listing)
{
	DIR *folder = opendir("/proc/self/fd");
	assert_non_null(folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char target[PATH_MAX] = "";
		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 ||
		    strstr(target, STATS_PAGE))
			continue;
		++*(strstr(target, "socket:")  ? &inventory->sockets
		    : strstr(target, "memfd:") ? &inventory->memories
		                               : &inventory->other_descriptors);
		if (listing)
			fprintf(listing, "descriptor %s: %s\n", entry->d_name, target);
	}
	closedir(folder);
}

static void count_mappings(struct inventory *inventory, FILE *listing)
{
	char line[PATH_MAX];
	FILE *maps = fopen("/proc/self/maps", "re");
	assert_non_null(maps);
	while (fgets(line, sizeof line, maps)) {
		if (strchr(line, ' ')[sizeof "rwx"] != 's' || strstr(line, STATS_PAGE))
			continue;
		inventory->shared_mappings++;
		if (listing)
			fputs(line, listing);
	}
	fclose(maps);
}

static struct inventory survey(FILE *listing)
{
	struct inventory inventory = { .threads = running_threads() };
	count_descriptors(&inventory, listing);
	count_mappings(&inventory, listing);
	return inventory;
}

struct inventory take_inventory(void)
{
	return survey(NULL);
}

static struct inventory sum(struct inventory a, struct inventory b)
{
	return (struct inventory){ a.sockets + b.sockets, a.memories + b.memories,
		                   a.other_descriptors + b.other_descriptors, a.shared_mappings + b.shared_mappings,
		                   a.threads + b.threads };
}

static bool is_within(struct inventory held, struct inventory allowed)
{
	return held.sockets <= allowed.sockets && held.memories <= allowed.memories &&
	       held.other_descriptors <= allowed.other_descriptors && held.shared_mappings <= allowed.shared_mappings &&
	       held.threads <= allowed.threads;
}

static void describe(const char *title, struct inventory inventory)
{
	fprintf(stderr, "%s: %d sockets, %d memfds, %d other descriptors, %d shared mappings, %d threads\n", title,
	        inventory.sockets, inventory.memories, inventory.other_descriptors, inventory.shared_mappings,
	        inventory.threads);
}

void expect_no_leftovers(const struct face *face, bool has_peer)
{
	struct inventory allowed = sum(sum(board->inherited, of_any_process), face->keeps);
	if (on_path("rdma") || face->opens_device)
		allowed = sum(allowed, of_device);
	if (has_peer)
		allowed = sum(allowed, face->keeps_for_peer);
	for (int64_t began = now_ms(); !is_within(take_inventory(), allowed); sleep_ms(1)) {
		if (now_ms() - began < wait_limit_ms())
			continue;
		describe("held", survey(stderr));
		describe("allowed", allowed);
		fail_msg("something is left over");
	}
}

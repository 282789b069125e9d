/* The integrity test: both ends at once make puts or gets of many sizes, between unaligned offsets. Each end checks the
 * bytes that arrived against the other end's CRC-32, and that the guard bytes around them are unchanged. */
#include "cli/bench/pattern.h"
#include "cli/bench/window.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

enum { EVERY_SIZE_UP_TO = 129, OFFSET_MAX = 4095, GUARD = 4096 };
/* The two guard values differ, so that a copy that overruns changes the target's guard. */
enum { SOURCE_GUARD_BYTE = 0x3c, TARGET_GUARD_BYTE = 0xc3 };

/* Aligned, just past that, and just short of a word, a cache line and a page. */
static const size_t offsets[] = { 0, 1, 7, 63, OFFSET_MAX };
enum { OFFSET_COUNT = sizeof offsets / sizeof *offsets };

/* Steps through every small size, then each power of two with its two neighbours, and last `limit`. */
static size_t next_size(size_t size, size_t limit)
{
	bool next_is_neighbour = !(size & (size + 1)) || !(size & (size - 1));
	size_t next = size < EVERY_SIZE_UP_TO || next_is_neighbour ? size + 1 : 2 * (size - 1) - 1;
	return size < limit && next > limit ? limit : next;
}

static uint32_t checksum(const unsigned char *bytes, size_t size)
{
	return (uint32_t)crc32_z(0, bytes, size);
}

static int check_target(const unsigned char *target, size_t size, uint32_t expected)
{
	uint32_t found = checksum(target, size);
	if (found != expected)
		return fail("the CRC-32 is %08" PRIx32 ", not %08" PRIx32, found, expected);
	for (size_t distance = 1; distance <= GUARD; distance++) {
		if (*(target - distance) != TARGET_GUARD_BYTE)
			return fail("byte %zu before the range has changed", distance);
		if (target[size - 1 + distance] != TARGET_GUARD_BYTE)
			return fail("byte %zu after the range has changed", distance);
	}
	return 0;
}

static int check_access(struct trial *trial, size_t source_offset, size_t target_offset, size_t size)
{
	struct channel *channel = trial->state;
	unsigned char *source = channel->source + GUARD + source_offset,
		      *target = channel->target + GUARD + target_offset;
	memset(source - GUARD, SOURCE_GUARD_BYTE, GUARD + size + GUARD);
	memset(target - GUARD, TARGET_GUARD_BYTE, GUARD + size + GUARD);
	pattern_fill(source, size, channel->sent++);
	window_set_range(trial, GUARD + source_offset, GUARD + target_offset, size);
	uint32_t ours = htobe32(checksum(source, size)), theirs;
	/* After the first exchange both ends are ready, and after the second both accesses are complete. */
	if (channel_exchange(trial, &ours, &theirs, sizeof ours) < 0 ||
	    channel_access(trial, &channel->access, true) < 0 || channel_drain(trial) < 0 ||
	    channel_exchange(trial, "", NULL, 0) < 0)
		return FAILED;
	if (check_target(target, size, be32toh(theirs)) < 0) {
		problem_prefix("%zu bytes from offset %zu to offset %zu", size, source_offset, target_offset);
		return FAILED;
	}
	meter_received(&trial->meter, size);
	return 0;
}

static int sweep(struct trial *trial, size_t limit)
{
	for (size_t size = 1; size <= limit; size = next_size(size, limit))
		for (size_t pair = 0; pair < OFFSET_COUNT * OFFSET_COUNT; pair++)
			if (check_access(trial, offsets[pair / OFFSET_COUNT], offsets[pair % OFFSET_COUNT], size) < 0)
				return FAILED;
	return 0;
}

static int run(struct trial *trial, const struct workload *workload)
{
	if (window_start(trial, GUARD + OFFSET_MAX + workload->size + GUARD) < 0)
		return FAILED;
	for (uint64_t i = 0; i < workload->iterations; i++)
		if (sweep(trial, workload->size) < 0)
			return FAILED;
	return channel_finish(trial);
}

static const struct kind integrity = {
	.name = "integrity",
	.traits = ON_ENDPOINT,
	.order = 100,
	.shape = SWEEP,
	.transports = ON_SHUNT_PATHS,
	.open = channel_open,
	.run = run,
	.close = channel_close,
};
REGISTER_KIND(integrity, VARIANT("put", 0, 0), VARIANT("put-malloc", ON_MALLOC, 0), VARIANT("get", GETS, 0),
              VARIANT("get-malloc", GETS | ON_MALLOC, 0))

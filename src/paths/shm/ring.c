#include "paths/shm/ring_steps.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/spin.h"

/* The run that begins at `position`, of `size` bytes at most. */
static struct ring_run run_from(const struct ring *ring, uint64_t position, size_t size)
{
	return (struct ring_run){ (uintptr_t)ring_header_at(ring, position) - position,
		                  position + min_size(size, bytes_to_end(ring, position)) };
}

void ring_writer_init(struct ring_writer *writer, struct ring ring)
{
	*writer = (struct ring_writer){ .ring = ring, .limit = ring.size };
}

void ring_reader_init(struct ring_reader *reader, struct ring ring)
{
	*reader = (struct ring_reader){ .ring = ring,
		                        .run = { (uintptr_t)ring.data, ring.size / RELEASE_SHARE },
		                        .back_off_from = FLOOD };
}

ssize_t ring_write(struct ring_writer *writer, struct iov_cursor *from, int doorbell_fd)
{
	const struct ring *ring = &writer->ring;
	size_t total = 0;
	/* One lap at most, so that the lock is held briefly however fast the reader is. */
	do {
		uint64_t position = ring_position(&writer->position);
		size_t span =
			min_size(span_of(min_size(from->left, PIECE_MAX - RING_HEADER)), bytes_to_end(ring, position));
		ssize_t space = ring_free_space(writer, position, span);
		if (unlikely(space < 0))
			return space;
		if (unlikely(space == 0))
			break;
		size_t length = min_size(from->left, min_size(span, (size_t)space) - RING_HEADER);
		clear_next_header(ring, position, length);
		gather_into_ring(&writer->copying, from, payload_at(ring, position), length);
		publish(writer, ring, position, length, doorbell_fd);
		total += length;
	} while (from->left > 0 && total < ring->size);
	return (ssize_t)total;
}

bool ring_has_room(const struct ring_writer *writer)
{
	const struct ring *ring = &writer->ring;
	/* Relaxed: only a hint, and ring_free_space orders the reuse. A damaged value counts as room, to be found
	 * there. */
	uint64_t released = atomic_load_explicit(&ring->control->released, memory_order_relaxed);
	uint64_t used = ring_position(&writer->position) - released;
	return used <= ring->size - ring->size / ROOM_SHARE || used > ring->size;
}

void ring_prepare_sleep(struct ring_reader *reader)
{
	atomic_store_explicit(&reader->has_slept, true, memory_order_relaxed); /* a hint, which guards nothing */
	wakeup_end_waiver(&reader->ring.control->data_wakeup, &reader->waiver_enders);
}

/* For a reader that has taken a share of the ring. If it never slept meanwhile, the writer's fences were all for
 * nothing. */
static void waive_if_busy(struct ring_reader *reader)
{
	if (atomic_load_explicit(&reader->has_slept, memory_order_relaxed))
		atomic_store_explicit(&reader->has_slept, false, memory_order_relaxed);
	else if (reads_small_records(reader))
		wakeup_waive_fence(&reader->ring.control->data_wakeup);
}

OUT_OF_LINE void ring_release_space(struct ring_reader *reader, uint64_t position, int doorbell_fd)
{
	struct ring_control *control = reader->ring.control;
	reader->run = run_from(&reader->ring, position, reader->ring.size / RELEASE_SHARE);
	/* Release, paired with the acquire in ring_free_space: our copies are done before the writer reuses the space.
	 */
	atomic_store_explicit(&control->released, position, memory_order_release);
	if (wakeup_is_requested(&control->room_wakeup, WAKEUP_FOR_ANY_EVENT))
		wakeup_deliver(&control->room_wakeup, doorbell_fd);
	waive_if_busy(reader);
}

ssize_t ring_read(struct ring_reader *reader, struct iov_cursor *to, int doorbell_fd)
{
	const struct ring *ring = &reader->ring;
	size_t total = 0;
	do {
		uint64_t position = ring_position(&reader->position);
		ssize_t length = reader->length ? (ssize_t)reader->length : length_at(ring, position);
		if (length <= 0)
			return total ? (ssize_t)total : length;
		size_t rest = (size_t)length - reader->offset, count = min_size(rest, to->left);
		scatter_from_ring(&reader->copying, to, payload_at(ring, position) + reader->offset, count);
		total += count;
		if (likely(count == rest)) {
			reader->length = reader->offset = 0;
			finish_record(reader, position, (size_t)length, doorbell_fd);
		} else {
			reader->length = (uint32_t)length;
			reader->offset += (uint32_t)count;
		}
	} while (to->left > 0 && total < ring->size);
	return (ssize_t)total;
}

ssize_t ring_peek(const struct ring_reader *reader, struct iov_cursor *to, size_t limit)
{
	const struct ring *ring = &reader->ring;
	uint64_t position = ring_position(&reader->position), end = position + ring->size;
	size_t total = 0;
	for (size_t offset = reader->offset; total < limit && position < end; offset = 0) {
		ssize_t length = offset ? (ssize_t)reader->length : length_at(ring, position);
		if (length <= 0)
			return total ? (ssize_t)total : length;
		size_t count = min_size((size_t)length - offset, limit - total);
		if (to)
			iov_scatter(to, payload_at(ring, position) + offset, count);
		total += count;
		position += span_of((size_t)length);
	}
	return (ssize_t)total;
}

bool ring_back_off(struct ring_reader *reader, const struct ring_writer *own)
{
	enum { GAP_MAX = 1 * MIB, WORTHWHILE = 8 * RING_ALIGN, PAUSE_NS = 4000 };
	uint64_t position = ring_position(&reader->position);
	if (!ring_is_due_to_back_off(reader, own, position))
		return false;
	for (uint64_t until = clock_now() + min_size(PAUSE_NS, settings()->spin_ns); clock_now() < until;)
		cpu_relax();
	/* A wait that brought little makes the next wait rarer. */
	uint32_t gap = atomic_load_explicit(&reader->back_off_gap, memory_order_relaxed);
	bool paid = ring_position(&reader->ring.control->written) - position >= WORTHWHILE;
	gap = paid ? 0 : (uint32_t)min_size(2 * gap + WORTHWHILE, GAP_MAX);
	atomic_store_explicit(&reader->back_off_gap, gap, memory_order_relaxed);
	store_hint(&reader->back_off_from, position + gap + 1);
	return ring_has_record(reader);
}

void ring_clear_ahead(struct ring_writer *writer, const struct ring_reader *own, size_t span)
{
	enum { FLOOD_RUN = 4 * KIB, SPAN_IN_RUNS_MAX = 512 };
	uint64_t position = ring_position(&writer->position), reading = ring_position(&own->position);
	bool floods = reading == writer->own_reading;
	/* The copy of a large record overlaps its own misses, which is enough for a flood. */
	size_t wanted = !floods ? clearing_after(span) : span <= SPAN_IN_RUNS_MAX ? FLOOD_RUN : 0;
	ssize_t space = ring_free_space(writer, position, wanted);
	writer->own_reading = reading;
	struct ring_run run = run_from(&writer->ring, position, min_size(wanted, (size_t)space));
	if (space < 0 || run.end <= writer->run.end)
		return;
		/* Relaxed: a later header's release publishes them. The first line has been cleared, and is being
		 * watched. */
#pragma GCC unroll 8
	for (uint64_t at = max_size(writer->run.end, position + CACHE_LINE); at < run.end; at += CACHE_LINE)
		atomic_store_explicit((_Atomic uint64_t *)(run.origin + at), 0, memory_order_relaxed);
	writer->run = run;
}

bool ring_lost_records(const struct ring_reader *reader)
{
	/* Acquire, paired with the release in publish: every header before `written` is visible to the look below. */
	uint64_t written = atomic_load_explicit(&reader->ring.control->written, memory_order_acquire);
	return written > ring_position(&reader->position) && !ring_has_record(reader);
}

bool ring_is_drained(const struct ring_writer *writer)
{
	/* Acquire, paired with the release in finish_record. */
	return atomic_load_explicit(&writer->ring.control->consumed, memory_order_acquire) ==
	       ring_position(&writer->position);
}

void ring_give_back(struct ring_writer *writer)
{
	sys(SYS_madvise, writer->ring.data, writer->ring.size, MADV_REMOVE);
	writer->given_back_at = ring_position(&writer->position);
}

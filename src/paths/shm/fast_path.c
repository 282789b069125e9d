/* Implements paths/fast_path.h for the shm path. */
#include "paths/fast_path.h"

#include "paths/shm/ring_steps.h"
#include "paths/shm/shm_link.h"

/* has_ended and has_state_change together do the work of shm_ended, in a process that is known to watch the socket. A
 * record that has come may be read whatever the peer's end state has become, so a reader needs has_state_change only
 * when it finds no record. */

static ALWAYS_INLINE bool has_ended(const struct shm_state *state)
{
	return unlikely(atomic_load_explicit(&state->status.ended, memory_order_relaxed) != 0);
}

static ALWAYS_INLINE bool has_state_change(const struct shm_link *shm, const struct shm_state *state)
{
	/* Acquire for `handled_end_state`, as in shm_ended: has_ended comes after it. */
	return unlikely(atomic_load_explicit(shm->peer_end_state, memory_order_relaxed) !=
	                atomic_load_explicit(&state->handled_end_state, memory_order_acquire)) ||
	       has_ended(state);
}

static ALWAYS_INLINE _Atomic uint64_t *header_in(const struct ring_run *run, uint64_t position)
{
	return (_Atomic uint64_t *)(run->origin + position);
}

/* Writes the payload, with the header's cache line last and all at once: the reader takes that line away whenever it
 * polls, and each store to it that had to wait for another line would pay for fetching it again. */
static ALWAYS_INLINE void fill_record(struct ring_writer *writer, char *record, const uint64_t *head, const char *bytes,
                                      size_t size)
{
	const size_t head_size = head ? sizeof *head : 0, beside_header = CACHE_LINE - RING_HEADER - head_size;
	char *payload = record + RING_HEADER + head_size;

	if (size > beside_header) {
		copy_into_ring(&writer->copying, payload + beside_header, bytes + beside_header, size - beside_header);
		memcpy(payload, bytes, beside_header);
	} else {
		copy_bytes(payload, bytes, size);
	}
	if (head)
		memcpy(record + RING_HEADER, head, head_size);
}

/* Checks for room, and clears the next header, for a record that does not fit in the writer's run. */
static bool make_place(struct ring_writer *writer, uint64_t position, size_t length)
{
	if (span_of(length) > bytes_to_end(&writer->ring, position) ||
	    ring_free_space(writer, position, span_of(length)) < (ssize_t)span_of(length))
		return false;
	clear_next_header(&writer->ring, position, length);
	return true;
}

static ALWAYS_INLINE enum written write_record(struct ring_writer *writer, const uint64_t *head, const char *bytes,
                                               size_t size, enum fast_case which)
{
	size_t length = size + (head ? sizeof *head : 0), span = span_of(length);
	uint64_t position = ring_position(&writer->position);
	if (unlikely(position + span >= writer->run.end) &&
	    (which == FAST_SMALL || !make_place(writer, position, length)))
		return NOT_WRITTEN;
	_Atomic uint64_t *header =
		which == FAST_SMALL ? header_in(&writer->run, position) : ring_header_at(&writer->ring, position);
	fill_record(writer, (char *)header, head, bytes, size);
	publish_at(writer, header, position, length, 0);
	prefetch_ring_ahead(&writer->ring, position);
	bool has_deferred_work = wakeup_is_requested_unless_waived(&writer->ring.control->data_wakeup) ||
	                         position + 2 * span >= writer->run.end;
	return unlikely(has_deferred_work) ? WRITTEN_WITH_DEFERRED_WORK : WRITTEN;
}

/* Owning the lock's bias shows that barriers are split, and that this process has taken the slow path many times since
 * it last forked or gave pages back. So it already watches the socket and runs the idle timer. */
static ALWAYS_INLINE enum written write_by_bias(struct link *link, const uint64_t *head, const void *bytes, size_t size,
                                                enum fast_case which)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	if (unlikely((which == FAST_SMALL && size > INLINE_COPY_MAX) || !shared_enter_by_bias(&state->write_lock)))
		return NOT_WRITTEN;
	enum written written =
		has_state_change(shm, state) ? NOT_WRITTEN : write_record(&state->writer, head, bytes, size, which);
	shared_leave_by_bias(&state->write_lock);
	return written;
}

ALWAYS_INLINE enum written link_write_fast(struct link *link, const void *bytes, size_t size, enum fast_case which)
{
	return likely(size - 1 < (which == FAST_SMALL ? INLINE_COPY_MAX : PIECE_MAX - RING_HEADER))
	               ? write_by_bias(link, NULL, bytes, size, which)
	               : NOT_WRITTEN;
}

ALWAYS_INLINE enum written link_send_fast(struct link *link, uint64_t head, const void *bytes, size_t size,
                                          enum fast_case which)
{
	return write_by_bias(link, &head, bytes, size, which);
}

void link_do_deferred_work(struct link *link, size_t size)
{
	struct shm_state *state = shm_of(link)->state;
	_Atomic uint32_t *wakeup_flag = &state->writer.ring.control->data_wakeup;
	/* Relaxed: it sees any request that the write saw, unless that has been served since. */
	if (atomic_load_explicit(wakeup_flag, memory_order_relaxed) & WAKEUP_FOR_ANY_EVENT)
		wakeup_deliver(wakeup_flag, link->fd);
	if (shared_enter_by_bias(&state->write_lock)) {
		ring_clear_ahead(&state->writer, &state->reader, span_of(size));
		shared_leave_by_bias(&state->write_lock);
	}
}

/* For an empty ring: whether the slow path would have nothing more to do. */
static ALWAYS_INLINE bool is_simply_empty(const struct shm_link *shm, struct shm_state *state, uint64_t position)
{
	return !ring_is_due_to_back_off(&state->reader, &state->writer, position) && !has_state_change(shm, state) &&
	       service_is_watching(&shm->socket_watch);
}

/* The next record, as the reader has loaded it once. */
struct next_record {
	uint64_t position, header;
	const char *payload;
};

static ALWAYS_INLINE struct next_record load_next_record(const struct ring_reader *reader)
{
	uint64_t position = ring_position(&reader->position);
	const _Atomic uint64_t *place = header_in(&reader->run, position);
	__builtin_prefetch((const char *)place + CACHE_LINE); /* as in ring_has_record */
	/* Acquire, paired with the release in publish_at. */
	return (struct next_record){ position, atomic_load_explicit(place, memory_order_acquire),
		                     (const char *)(place + 1) };
}

/* Whether the fast path may consume this record, whose length is not 0. FAST_SMALL declines the last record of a run,
 * since releasing the space takes a call. */
static ALWAYS_INLINE bool may_take(const struct shm_state *state, struct next_record next_record, enum fast_case which)
{
	uint32_t length = (uint32_t)next_record.header;
	if (has_ended(state))
		return false;
	if (which == FAST_ANY)
		return header_is_valid(&state->reader.ring, next_record.position, next_record.header, length);
	return likely(next_record.position + span_of(length) < state->reader.run.end) &&
	       likely(next_record.header == header_for(next_record.position, length));
}

static ALWAYS_INLINE void finish(struct shm_link *shm, struct ring_reader *reader, struct next_record next_record,
                                 enum fast_case which)
{
	uint32_t length = (uint32_t)next_record.header;

	if (which == FAST_ANY)
		finish_record(reader, next_record.position, length, shm->link.fd);
	else
		advance_reader(reader, next_record.position + span_of(length), length);
}

static ALWAYS_INLINE bool is_last(const struct ring_reader *reader, struct next_record next_record)
{
	/* Relaxed: a record that is missed here has come after the call. */
	return !atomic_load_explicit(
		ring_header_at(&reader->ring, next_record.position + span_of((uint32_t)next_record.header)),
		memory_order_relaxed);
}

/* Reads one whole record, if that is all that ring_read would return. */
static ALWAYS_INLINE ssize_t read_record(struct shm_link *shm, struct shm_state *state, char *buffer, size_t room,
                                         enum fast_case which)
{
	struct ring_reader *reader = &state->reader;
	struct next_record next_record = load_next_record(reader);
	size_t length = (uint32_t)next_record.header;
	if (next_record.header == 0)
		return room > 0 && is_simply_empty(shm, state, next_record.position) ? -EAGAIN : 0;
	if (unlikely(length - 1 >= (which == FAST_SMALL ? INLINE_COPY_MAX : RING_SIZE_MAX) || reader->length != 0 ||
	             !may_take(state, next_record, which)) ||
	    (length != room && (length > room || !is_last(reader, next_record))))
		return 0;
	copy_from_ring(&reader->copying, buffer, next_record.payload, length);
	finish(shm, reader, next_record, which);
	return (ssize_t)length;
}

ALWAYS_INLINE ssize_t link_read_fast(struct link *link, void *buffer, size_t room, enum fast_case which)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	if (likely(shared_enter_by_bias(&state->read_lock))) {
		ssize_t count = read_record(shm, state, buffer, room, which);
		shared_leave_by_bias(&state->read_lock);
		return count;
	}
	/* To find the ring empty needs no lock. */
	return which == FAST_ANY && room > 0 && !ring_has_record(&state->reader) &&
	                       is_simply_empty(shm, state, ring_position(&state->reader.position))
	               ? -EAGAIN
	               : 0;
}

ALWAYS_INLINE ssize_t link_take_fast(struct link *link, uint64_t head, void *buffer, size_t room, enum fast_case which)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	struct next_record next_record = load_next_record(&state->reader);
	size_t size = (uint32_t)next_record.header - sizeof head;
	uint64_t found;
	if (next_record.header == 0)
		return is_simply_empty(shm, state, next_record.position) ? -EAGAIN : -EOPNOTSUPP;
	memcpy(&found, next_record.payload, sizeof found);
	if (unlikely(size > (which == FAST_SMALL ? min_size(room, INLINE_COPY_MAX) : room) || found != head ||
	             !may_take(state, next_record, which)))
		return -EOPNOTSUPP;
	copy_from_ring(&state->reader.copying, buffer, next_record.payload + sizeof head, size);
	finish(shm, &state->reader, next_record, which);
	return (ssize_t)size;
}

ALWAYS_INLINE size_t link_peek_fast(struct link *link, const char **record)
{
	const struct shm_state *state = shm_of(link)->state;
	const struct next_record next_record = load_next_record(&state->reader);
	*record = next_record.payload;
	return may_take(state, next_record, FAST_ANY) ? (uint32_t)next_record.header : 0;
}

ALWAYS_INLINE void link_skip_fast(struct link *link, size_t size)
{
	struct ring_reader *reader = &shm_of(link)->state->reader;
	finish_record(reader, ring_position(&reader->position), size, link->fd);
}

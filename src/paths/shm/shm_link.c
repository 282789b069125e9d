#include "paths/shm/shm_link.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/sleep.h"
#include "paths/shm/ring_steps.h"

/* A ring that has dirtied this much gives its pages back after a whole period at rest. */
enum { REST_WORTH_BYTES = 8 * KIB };
#define REST_PERIOD SECOND

static bool worth_giving_back(const struct shm_state *state)
{
	return ring_position(&state->writer.position) - state->given_back_at > REST_WORTH_BYTES;
}

static void check_for_rest(struct service_timer *timer)
{
	struct shm_link *shm = container_of(timer, struct shm_link, rest_timer);
	struct shm_state *state = shm->state;
	uint64_t position = ring_position(&state->writer.position);
	bool rested = position == shm->last_seen_at && shared_lock_try(&state->write_lock), given_back = false;
	shm->last_seen_at = position;
	if (rested) {
		if ((given_back = ring_is_drained(&state->writer))) {
			ring_give_back(&state->writer);
			state->given_back_at = ring_position(&state->writer.position);
		}
		shared_unlock(&state->write_lock);
	}
	if (!given_back && !(link_ended(&shm->link) & ENDED_IN_ERROR))
		service_timer_start(timer, deadline_after(REST_PERIOD));
}

static ssize_t shm_write(struct link *link, struct iov_cursor *from)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	int error = link_lock(link, &state->write_lock);
	if (unlikely(error))
		return error;
	unsigned ended = shm_ended(shm);
	if (unlikely(ended & ENDS_WRITES)) {
		shared_unlock(&state->write_lock);
		return link_write_refusal(link, ended);
	}
	ssize_t count = ring_write(&state->writer, from, link->fd);
	if (unlikely(!service_timer_is_running(&shm->rest_timer)) && worth_giving_back(state))
		service_timer_start(&shm->rest_timer, deadline_after(REST_PERIOD));
	shared_unlock(&state->write_lock);
	if (likely(count > 0))
		return count;
	return count == 0 ? -EAGAIN : shm_fail_damaged(shm);
}

static ssize_t shm_read(struct link *link, struct iov_cursor *to, bool peek)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	/* Before the ring, so that an end is only believed if the ring is empty after it. */
	unsigned ended = shm_ended(shm);
	if (!(ended & ENDS_READS) && !ring_has_record(&state->reader) &&
	    !ring_hang_back(&state->reader, &state->writer))
		return -EAGAIN;
	if (unlikely(ended & ENDED_IN_ERROR) && state->status.error == -EPROTO)
		return -EPROTO;
	int error = link_lock(link, &state->read_lock);
	if (unlikely(error))
		return error;
	ssize_t count =
		unlikely(peek) ? ring_peek(&state->reader, to, to->left) : ring_read(&state->reader, to, link->fd);
	if (unlikely(count == 0) && ring_lost_records(&state->reader))
		count = -EPROTO;
	shared_unlock(&state->read_lock);
	if (likely(count > 0))
		return count;
	if (count == 0)
		return link_read_end(link, ended);
	shm_fail_damaged(shm);
	return count;
}

/* Whether shm_ended would say 0, for a process that is known to watch the socket. */
static inline bool is_steady(const struct shm_link *shm, const struct shm_state *state)
{
	/* Acquire for `heard`, as in shm_ended. */
	return atomic_load_explicit(shm->peer_said, memory_order_relaxed) ==
	               atomic_load_explicit(&state->heard, memory_order_acquire) &&
	       atomic_load_explicit(&state->status.ended, memory_order_relaxed) == 0;
}

/* A bias shows that this process has come through shm_write many times since it last forked or gave pages back, so it
 * watches the socket and runs the rest timer. */
static size_t shm_write_quickly(struct link *link, const void *bytes, size_t size)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	if (unlikely(size - 1 >= PIECE_MAX - RING_HEADER || !shared_enter_by_bias(&state->write_lock)))
		return 0;
	bool written = likely(is_steady(shm, state)) && ring_write_quickly(&state->writer, bytes, size, link->fd);
	shared_leave_by_bias(&state->write_lock);
	return written ? size : 0;
}

static ssize_t shm_read_quickly(struct link *link, void *buffer, size_t room)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	struct ring_reader *reader = &state->reader;
	if (unlikely(!is_steady(shm, state) || room == 0))
		return 0;
	if (!ring_has_record(reader))
		return ring_position(&reader->found_empty_at) == ring_position(&reader->position) &&
		                       service_is_watching(&shm->socket_watch)
		               ? -EAGAIN
		               : 0;
	if (unlikely(!shared_enter_by_bias(&state->read_lock)))
		return 0;
	size_t count = ring_read_quickly(reader, buffer, room, link->fd);
	shared_leave_by_bias(&state->read_lock);
	return (ssize_t)count;
}

static unsigned shm_ready(struct link *link, unsigned want, unsigned kernel_events)
{
	(void)kernel_events;
	struct shm_link *shm = shm_of(link);
	unsigned ended = shm_ended(shm), events = 0;
	if (((want & POLLIN) || ended) && ring_has_record(&shm->state->reader))
		events |= POLLIN;
	if ((want & POLLOUT) && ring_has_room(&shm->state->writer))
		events |= POLLOUT;
	return likely(!ended) ? events : events | link_end_events(link, ended, events & POLLIN);
}

static void shm_arm(struct link *link, unsigned want)
{
	struct shm_state *state = shm_of(link)->state;
	_Atomic uint32_t *data_alarm = &state->reader.ring.control->data_alarm;
	_Atomic uint32_t *room_alarm = &state->writer.ring.control->room_alarm;
	/* A shutdown rings both alarms, so a wait for neither event may use either. */
	bool for_room = want & POLLOUT, for_data = (want & POLLIN) || !for_room;
	if ((for_data && !(*data_alarm & ALARM_BELL)) || (for_room && !(*room_alarm & ALARM_BELL))) {
		/* Bells are taken here, off the path from a wake-up to its data. That steals no other thread's edge:
		 * epoll reports an edge if any event of the watch holds, and the socket is always writable. */
		char bells[256];
		ssize_t taken = sys_recv(link->fd, bells, sizeof bells, 0);
		if (taken < 0 && taken != -EAGAIN && taken != -ECONNRESET && taken != -EPIPE)
			shm_fail(shm_of(link), (int)taken, "the network between the two ends failed");
	}
	if (for_data)
		alarm_set(data_alarm, ALARM_BELL);
	if (for_room)
		alarm_set(room_alarm, ALARM_BELL);
}

/* Damage counts as news, for the read that follows to report. */
static bool has_more_than(struct shm_link *shm, size_t seen)
{
	struct shm_state *state = shm->state;
	if (link_lock(&shm->link, &state->read_lock) != 0)
		return true;
	ssize_t count = ring_peek(&state->reader, NULL, seen + 1);
	bool lost = count == 0 && ring_lost_records(&state->reader);
	shared_unlock(&state->read_lock);
	if (lost || count < 0)
		shm_fail_damaged(shm);
	return lost || (size_t)count != seen;
}

static int shm_sleep(struct link *link, unsigned event, size_t seen, uint64_t deadline)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	_Atomic uint32_t *alarm =
		event == POLLIN ? &state->reader.ring.control->data_alarm : &state->writer.ring.control->room_alarm;
	uint32_t value = alarm_set(alarm, ALARM_FUTEX);
	if (shm_ended(shm) & (event == POLLIN ? ENDS_READS : ENDS_WRITES))
		return 0;
	if (event == POLLIN ? has_more_than(shm, seen) : ring_has_room(&state->writer))
		return 0;
	return sleep_on_word(alarm, value, deadline);
}

static uint64_t shm_arrivals(struct link *link)
{
	/* Acquire, paired with the release of `written`: the bytes that it counts can be read. */
	return atomic_load_explicit(&shm_of(link)->state->reader.ring.control->written, memory_order_acquire);
}

static void shm_close(struct link *link, bool reset)
{
	struct shm_link *shm = shm_of(link);
	service_timer_stop(&shm->rest_timer);
	shm_leave(shm, reset);
	segment_unmap(&shm->segment);
	munmap(shm->state, sizeof *shm->state);
	free(shm);
}

static const struct link_ops shm_ops = {
	.write = shm_write,
	.read = shm_read,
	.write_quickly = shm_write_quickly,
	.read_quickly = shm_read_quickly,
	.shutdown = shm_shutdown,
	.ready = shm_ready,
	.arm = shm_arm,
	.sleep = shm_sleep,
	.arrivals = shm_arrivals,
	.close = shm_close,
};

int shm_link_open(const struct link *common, const struct segment *segment, enum side side, struct link **out)
{
	enum side other = side == SIDE_DIALER ? SIDE_LISTENER : SIDE_DIALER;
	struct shm_link *shm = malloc(sizeof *shm);
	struct shm_state *state = shm ? link_state_map(sizeof *state) : NULL;
	if (!state) {
		free(shm);
		return -ENOMEM;
	}
	shared_lock_init(&state->write_lock);
	shared_lock_init(&state->read_lock);
	ring_writer_init(&state->writer, segment_byte_ring(segment, side));
	ring_reader_init(&state->reader, segment_byte_ring(segment, other));
	*shm = (struct shm_link){
		.link = *common,
		.state = state,
		.own_said = &segment->head->end[side].said,
		.peer_said = &segment->head->end[other].said,
		.socket_watch.ready = shm_socket_event,
		.rest_timer.expired = check_for_rest,
		.segment = *segment,
	};
	shm->link.ops = &shm_ops;
	shm->link.status = &state->status;
	shm->link.source = (struct wait_source){ common->fd, EPOLLIN | EPOLLOUT };
	atomic_fetch_or(shm->own_said, SAID_OPENED);
	*out = &shm->link;
	return 0;
}

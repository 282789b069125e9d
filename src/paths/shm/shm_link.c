/* Opening and closing an shm link, its byte lane, and waiting on it. shm_link.h lists the other operations by file. */
#include "paths/shm/shm_link.h"

#include <stdlib.h>

#include "base/fd_passing.h"
#include "base/sleep.h"
#include "paths/shm/ring_steps.h"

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
	shm_mark_written(shm, &state->writer);
	shared_unlock(&state->write_lock);
	if (likely(count > 0))
		return count;
	return count == 0 ? -EAGAIN : shm_fail_damaged(shm);
}

static ssize_t shm_read(struct link *link, struct iov_cursor *to, bool peek)
{
	struct shm_link *shm = shm_of(link);
	struct shm_state *state = shm->state;
	/* Read the ended bits before the ring, so that an end is believed only if the ring is empty afterwards. */
	unsigned ended = shm_ended(shm);
	if (!(ended & ENDS_READS) && !ring_has_record(&state->reader) && !ring_back_off(&state->reader, &state->writer))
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
	/* The records written before these bytes. */
	if (shm_has_two_lanes(shm) && shm_deliver(link, INT_MAX) == -EPROTO)
		return -EPROTO;
	if (likely(count > 0))
		return count;
	if (count == 0)
		return link_read_end(link, ended);
	shm_fail_damaged(shm);
	return count;
}

/* The ring that keeps a writer waiting, or NULL. */
static struct ring_writer *full_ring(struct shm_link *shm)
{
	if (!ring_has_room(&shm->state->writer))
		return &shm->state->writer;
	return shm_has_two_lanes(shm) && !ring_has_room(shm->record_writer) ? shm->record_writer : NULL;
}

/* Whether nothing has come since shm_mark_reader_idle. The writer stores `written` before it checks the wakeup flag, so
 * a sleeper may rely on `written` as on the header. */
static bool reader_is_idle(const struct shm_link *shm)
{
	const struct ring_reader *reader = &shm->state->reader;
	uint64_t position = ring_position(&reader->position);
	return position == ring_position(&shm->reader_idle_at) &&
	       position == ring_position(&reader->ring.control->written);
}

static unsigned shm_ready(struct link *link, unsigned want, unsigned kernel_events)
{
	struct shm_link *shm = shm_of(link);
	if (unlikely(kernel_events != KERNEL_UNASKED) && (kernel_events & (POLLRDHUP | POLLHUP | POLLERR)))
		shm_check_peer(shm);
	unsigned ended = shm_ended(shm), events = 0;
	if ((ended || ((want & POLLIN) && !reader_is_idle(shm))) && ring_has_record(&shm->state->reader))
		events |= POLLIN;
	if (shm_has_two_lanes(shm) && (events || ended))
		shm_deliver(link, INT_MAX);
	if ((want & POLLOUT) && !full_ring(shm))
		events |= POLLOUT;
	return likely(!ended) ? events : events | link_end_events(link, ended, events & POLLIN);
}

bool shm_take_doorbells(struct shm_link *shm)
{
	char doorbells[256];
	int fds[PASSED_FDS_MAX];
	ssize_t taken = receive_with_fds(shm->link.fd, doorbells, sizeof doorbells, fds);
	if (fds[0] >= 0) {
		own_fd_close(&shm->passed_fd);
		shm->passed_fd = own_fd_private(fds[0]);
	}
	sys_close(fds[1]);
	if (taken < 0 && taken != -EAGAIN && taken != -ECONNRESET && taken != -EPIPE)
		shm_fail(shm, (int)taken, "the network between the two ends failed");
	return taken > 0;
}

static void shm_arm(struct link *link, unsigned want)
{
	struct shm_link *shm = shm_of(link);
	/* The end of a link serves every wakeup flag, so a wait for no event may use any of them. */
	const struct {
		bool wanted;
		_Atomic uint32_t *wakeup_flag;
		uint32_t request;
	} wakeup_flags[] = {
		{ (want & POLLIN) || !(want & (POLLOUT | POLLPRI)), &shm->state->reader.ring.control->data_wakeup,
		  WAKEUP_DOORBELL },
		{ want & POLLOUT, &shm->state->writer.ring.control->room_wakeup, WAKEUP_DOORBELL },
		{ (want & POLLOUT) && shm_has_two_lanes(shm), &shm->record_writer->ring.control->room_wakeup,
		  WAKEUP_DOORBELL },
		{ want & POLLPRI, &shm->record_reader->ring.control->data_wakeup, WAKEUP_URGENT_DOORBELL },
	};
	bool may_have_rung = false;
	shm_mark_reader_idle(shm);
	for (size_t i = 0; i < COUNT_OF(wakeup_flags); i++)
		may_have_rung |= wakeup_flags[i].wanted && !(*wakeup_flags[i].wakeup_flag & wakeup_flags[i].request);
	/* Doorbell bytes are read here, off the path from a wake-up to its data. That steals no other thread's edge:
	 * epoll reports an edge if any event of the watch holds, and the socket is always writable. */
	if (may_have_rung)
		shm_take_doorbells(shm);
	for (size_t i = 0; i < COUNT_OF(wakeup_flags); i++)
		if (wakeup_flags[i].wanted)
			wakeup_request(wakeup_flags[i].wakeup_flag, wakeup_flags[i].request);
	if (wakeup_flags[0].wanted)
		ring_prepare_sleep(&shm->state->reader);
}

/* Whether there is more to read than `seen` bytes. Damage also gives true, so that the next read reports it. */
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
	struct ring_writer *writer = event == POLLIN ? NULL : full_ring(shm);
	if (event != POLLIN && !writer)
		return 0;
	_Atomic uint32_t *wakeup_flag =
		writer ? &writer->ring.control->room_wakeup : &shm->state->reader.ring.control->data_wakeup;
	uint32_t value = wakeup_request(wakeup_flag, WAKEUP_FUTEX);
	if (!writer)
		ring_prepare_sleep(&shm->state->reader);
	if (shm_ended(shm) & (writer ? ENDS_WRITES : ENDS_READS))
		return 0;
	if (writer ? ring_has_room(writer) : has_more_than(shm, seen))
		return 0;
	return sleep_on_word(wakeup_flag, value, deadline);
}

static uint64_t shm_arrivals(struct link *link)
{
	/* Acquire, paired with the release of `written`: the bytes that it counts can be read. */
	return atomic_load_explicit(&shm_of(link)->state->reader.ring.control->written, memory_order_acquire);
}

static void shm_close(struct link *link, bool reset)
{
	struct shm_link *shm = shm_of(link);
	service_timer_stop(&shm->idle_timer);
	shm_forget_grants(shm);
	shm_leave(shm, reset);
	own_fd_close(&shm->passed_fd);
	segment_unmap(&shm->segment);
	shared_slot_give(shm->state_slot);
	free(shm);
}

static const struct link_ops shm_ops = {
	.write = shm_write,
	.read = shm_read,
	.shutdown = shm_shutdown,
	.reserve = shm_reserve,
	.commit = shm_commit,
	.deliver = shm_deliver,
	.serve = shm_serve,
	.set_final_value = shm_set_final_value,
	.peer_final_value = shm_peer_final_value,
	.grant = shm_grant,
	.revoke = shm_revoke,
	.attach = shm_attach,
	.detach = shm_detach,
	.access = shm_access,
	.ready = shm_ready,
	.arm = shm_arm,
	.sleep = shm_sleep,
	.arrivals = shm_arrivals,
	.close = shm_close,
};

static void lay_out_lanes(struct shm_link *shm, enum side side, enum side other)
{
	struct shm_state *state = shm->state;
	bool has_bytes = shm->link.lanes & LANE_BYTES;
	shm->record_writer = has_bytes ? &state->second_writer : &state->writer;
	shm->record_reader = has_bytes ? &state->second_reader : &state->reader;
	ring_writer_init(shm->record_writer, segment_record_ring(&shm->segment, side));
	ring_reader_init(shm->record_reader, segment_record_ring(&shm->segment, other));
	if (has_bytes) {
		ring_writer_init(&state->writer, segment_byte_ring(&shm->segment, side));
		ring_reader_init(&state->reader, segment_byte_ring(&shm->segment, other));
	}
}

int shm_link_open(const struct link *common, const struct segment *segment, enum side side, struct link **out)
{
	enum side other = side == SIDE_DIALER ? SIDE_LISTENER : SIDE_DIALER;
	struct shm_link *shm = malloc(sizeof *shm);
	struct shared_slot slot;
	if (!shm || !shared_slot_take(&slot)) {
		free(shm);
		return -ENOMEM;
	}
	struct shm_state *state = slot.memory;
	shared_lock_init(&state->write_lock);
	shared_lock_init(&state->read_lock);
	shared_lock_init(&state->record_lock);
	*shm = (struct shm_link){
		.link = *common,
		.state = state,
		.state_slot = slot,
		.own_end_state = &segment->head->end[side].end_state,
		.peer_end_state = &segment->head->end[other].end_state,
		.socket_watch.ready = shm_socket_event,
		.own_guards = segment->head->guards[side],
		.peer_guards = segment->head->guards[other],
		.own_notices = segment->head->notices[side],
		.peer_notices = segment->head->notices[other],
		.passed_fd = -1,
		.idle_timer.expired = shm_check_idle,
		.segment = *segment,
	};
	shm->link.ops = &shm_ops;
	shm->link.has_fast_path = !shm_has_two_lanes(shm);
	shm->link.status = &state->status;
	/* A link of records has one waiter, and leaves out EPOLLOUT: a Unix socket has such an edge each time that the
	 * peer reads a doorbell byte. */
	shm->link.source =
		(struct wait_source){ common->fd, common->lanes & LANE_BYTES ? EPOLLIN | EPOLLOUT : EPOLLIN };
	lay_out_lanes(shm, side, other);
	atomic_fetch_or(shm->own_end_state, END_OPENED);
	shm_start_idle_timer(shm); /* even if it never writes, since the peer's look at a ring brings in a page */
	*out = &shm->link;
	return 0;
}

/* Gives the pages of an shm link's idle rings back to the system, from a timer on the service thread. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "paths/shm/shm_link.h"

#define IDLE_PERIOD SECOND
/* For a link whose peer leaves bytes unread, perhaps for ever. */
#define UNREAD_PERIOD (8 * SECOND)
/* Timers that fall within this fire together. */
#define GRID (125 * MILLISECOND)

static void do_nothing(struct service_timer *timer)
{
	(void)timer;
}

static uint64_t on_grid_after(uint64_t period)
{
	return deadline_after(period) / GRID * GRID;
}

void shm_start_idle_timer(struct shm_link *shm)
{
	/* This timer does nothing but outlast short connections. The service thread then sleeps no later than their
	 * timers are due, and need not be woken to learn of each. */
	static struct service_timer pacer = { .expired = do_nothing };
	uint64_t deadline = on_grid_after(IDLE_PERIOD);
	shm->is_idle_with_unread = false;
	if (!service_timer_is_running(&pacer))
		service_timer_start(&pacer, deadline);
	service_timer_start(&shm->idle_timer, deadline);
}

/* Gives back the whole pages between the writer's next header and the oldest unread record. */
static void give_back_around_unread(const struct ring_writer *writer)
{
	const struct ring *ring = &writer->ring;
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	/* Acquire, paired with the reader's release of it: its copies are done before the pages are given back. */
	uint64_t consumed = atomic_load_explicit(&ring->control->consumed, memory_order_acquire);
	uint64_t position = ring_position(&writer->position);
	if (consumed > position || position - consumed > ring->size)
		return;
	for (uint64_t at = round_up(position + 1, page), end = consumed / page * page + ring->size; at < end;) {
		size_t offset = at & (ring->size - 1), size = min_size(end - at, ring->size - offset);
		sys(SYS_madvise, ring->data + offset, size, MADV_REMOVE);
		at += size;
	}
}

/* Gives back what it can of a ring. False if some of the ring is unread. */
static bool give_back(struct ring_writer *writer, bool was_idle_before)
{
	if (writer->ring.size == 0)
		return true;
	bool drained = ring_is_drained(writer);
	if (drained)
		ring_give_back(writer);
	else if (!was_idle_before)
		give_back_around_unread(writer);
	return drained;
}

static bool has_failed(const struct shm_link *shm)
{
	return link_ended(&shm->link) & ENDED_IN_ERROR;
}

static void give_back_all(struct shm_link *shm)
{
	struct shm_state *state = shm->state;
	bool first_drained = give_back(&state->writer, shm->is_idle_with_unread);
	bool second_drained = give_back(&state->second_writer, shm->is_idle_with_unread);
	shm->is_idle_with_unread = !first_drained || !second_drained;
	/* Under the lock, so that the next write's shorter timer comes after this one. */
	if (shm->is_idle_with_unread && !has_failed(shm))
		service_timer_start(&shm->idle_timer, on_grid_after(UNREAD_PERIOD));
}

/* A safeguard against a lost wake-up. Linux can leave a processor out of barrier_heavy_for_peers. That call outlasts
 * any store's delay, but no processor manual promises so. */
static void wake_if_missed(struct shm_link *shm)
{
	struct ring_writer *writer = &shm->state->writer;
	_Atomic uint32_t *wakeup_flag = &writer->ring.control->data_wakeup;
	if (!shm->is_idle_with_unread && !ring_is_drained(writer) &&
	    wakeup_is_requested(wakeup_flag, WAKEUP_FOR_ANY_EVENT))
		wakeup_deliver(wakeup_flag, shm->link.fd);
}

void shm_check_idle(struct service_timer *timer)
{
	struct shm_link *shm = container_of(timer, struct shm_link, idle_timer);
	struct shm_state *state = shm->state;
	uint64_t position = ring_position(&state->writer.position) + ring_position(&state->second_writer.position);
	bool stood_still = position == shm->last_seen_at, is_idle = false;
	shm->last_seen_at = position;
	shm_mark_reader_idle(shm);
	/* Taking the lock ends its bias, so take it only if the writer has not moved since the last check. */
	if (stood_still && shared_lock_try(&state->write_lock)) {
		wake_if_missed(shm);
		/* Acquire, paired with the release in shm_commit. */
		if ((is_idle = atomic_load_explicit(&shm->reserved, memory_order_acquire) == 0))
			give_back_all(shm);
		shared_unlock(&state->write_lock);
	}
	if (!is_idle && !has_failed(shm))
		shm_start_idle_timer(shm);
}

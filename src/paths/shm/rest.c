/* Giving the pages of resting rings back to the system. */
#include "base/clock.h"
#include "paths/shm/shm_link.h"

#define REST_PERIOD SECOND

void shm_start_rest_timer(struct shm_link *shm)
{
	service_timer_start(&shm->rest_timer, deadline_after(REST_PERIOD));
}

static bool give_back_if_drained(struct ring_writer *writer)
{
	bool drained = writer->ring.size == 0 || ring_is_drained(writer);
	if (drained && ring_position(&writer->position) != writer->given_back_at)
		ring_give_back(writer);
	return drained;
}

void shm_check_for_rest(struct service_timer *timer)
{
	struct shm_link *shm = container_of(timer, struct shm_link, rest_timer);
	struct shm_state *state = shm->state;
	uint64_t position = ring_position(&state->writer.position) + ring_position(&state->second_writer.position);
	/* Only a writer that has stood still loses its lock's bias to this. */
	bool rested = position == shm->last_seen_at && shared_lock_try(&state->write_lock), given_back = false;
	shm->last_seen_at = position;
	if (rested) {
		/* Acquire, paired with the release in shm_commit. */
		given_back = atomic_load_explicit(&shm->reserved, memory_order_acquire) == 0 &&
		             give_back_if_drained(&state->writer) && give_back_if_drained(&state->second_writer);
		shared_unlock(&state->write_lock);
	}
	if (!given_back && !(link_ended(&shm->link) & ENDED_IN_ERROR))
		shm_start_rest_timer(shm);
}

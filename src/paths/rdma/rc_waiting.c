/* Waiting for completions. One arming gives one event, and only one thread can take it. So one thread, the leader,
 * sleeps on the channel, and wakes the other threads, its followers. */
#include "base/sleep.h"
#include "paths/rdma/rc_link.h"

static unsigned events_now(const struct rc_link *rc, size_t seen)
{
	bool has_bytes = rc->receiver.arrived - rc->receiver.consumed > seen;
	unsigned events = (has_bytes ? POLLIN : 0U) | (rc_can_write(rc) ? POLLOUT : 0U);
	return events | link_end_events(&rc->link, link_ended(&rc->link), has_bytes);
}

unsigned rc_ready(struct link *link, unsigned want, unsigned kernel_events)
{
	(void)want, (void)kernel_events;
	struct rc_link *rc = rc_of(link);
	if (rc_lock(rc) != 0)
		return link_end_events(link, link_ended(link), false);

	rc_progress(rc);
	unsigned events = events_now(rc, 0);
	rc_unlock(rc);
	return events;
}

static void arm_and_look(struct rc_link *rc)
{
	if (completions_arm(&rc->completions) != 0)
		rc_fail(rc, -EIO, "the RDMA device refused to announce completions");
	rc_progress(rc);
}

void rc_arm_locked(struct rc_link *rc)
{
	rc_progress(rc);
	if (rc->has_leader)
		return;
	if (completions_take_event(&rc->completions) && rc->link.doorbell_taken)
		rc->link.doorbell_taken(rc->link.owner);
	arm_and_look(rc);
}

void rc_arm(struct link *link, unsigned want)
{
	(void)want; /* a message is complete when its receiver has answered, so every record is urgent */
	if (rc_lock(rc_of(link)) == 0) {
		rc_arm_locked(rc_of(link));
		rc_unlock(rc_of(link));
	}
}

static void stop_leading(void *argument)
{
	struct rc_link *rc = argument;
	rc_lock(rc);
	rc->has_leader = false;
	rc->follower_word++;
	if (rc->followers > 0)
		wake_word(&rc->follower_word);
	rc->link.changed(rc->link.owner);
	rc_unlock(rc);
}

/* A plain read of the channel restarts after a signal as a socket call does. Returns 1 if it took the event. */
static int await_event(struct rc_link *rc, uint64_t deadline)
{
	struct pollfd channel = { .fd = rc->completions.channel->fd, .events = POLLIN };
	struct timespec left;
	struct ibv_cq *queue;
	void *unused;
	int saved_errno = errno, result = deadline == NEVER ? 1
	                                                    : sys_wait(SYS_ppoll, &channel, 1,
	                                                               timespec_or_null(time_until(deadline), &left));
	if (result <= 0)
		return result == 0 ? -ETIMEDOUT : result;
	result = verbs.get_cq_event(rc->completions.channel, &queue, &unused) == 0 ? 1 : library_error();
	errno = saved_errno;
	if (result == 1)
		verbs.ack_cq_events(queue, 1);
	return result;
}

/* Sleeps as the leader. Called with the lock, and releases it. An event that is already pending ends the sleep at once,
 * and the next sleep arms again. */
static int lead(struct rc_link *rc, uint64_t deadline)
{
	int result;
	rc->has_leader = true;
	completions_set_blocking(&rc->completions, true);
	rc_unlock(rc);
	pthread_cleanup_push(stop_leading, rc);
	result = await_event(rc, deadline);
	rc_lock(rc);
	rc->completions.is_armed &= result != 1;
	if (result < 0 && result != -EINTR && result != -ETIMEDOUT)
		rc_fail(rc, -ENETDOWN, "the RDMA device was removed");
	rc_unlock(rc);
	pthread_cleanup_pop(true);
	return result == -EINTR || result == -ETIMEDOUT ? result : 0;
}

static void stop_following(void *argument)
{
	struct rc_link *rc = argument;
	rc_lock(rc);
	rc->followers--;
	rc_unlock(rc);
}

/* Sleeps until the leader wakes. Called with the lock, and releases it. */
static int follow(struct rc_link *rc, uint64_t deadline)
{
	int result;
	uint32_t value = rc->follower_word;
	rc->followers++;
	rc_unlock(rc);
	pthread_cleanup_push(stop_following, rc);
	result = sleep_on_word(&rc->follower_word, value, deadline);
	pthread_cleanup_pop(true);
	return result;
}

int rc_sleep(struct link *link, unsigned event, size_t seen, uint64_t deadline)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock(rc) != 0)
		return 0;
	arm_and_look(rc);
	if (!(events_now(rc, seen) & event))
		return rc->has_leader ? follow(rc, deadline) : lead(rc, deadline);
	rc_unlock(rc);
	return 0;
}

uint64_t rc_arrivals(struct link *link)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock(rc) != 0)
		return 0;
	uint64_t arrived = rc->receiver.arrived;
	rc_unlock(rc);
	return arrived;
}

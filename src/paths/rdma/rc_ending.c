/* How a link ends. What it accepted is only in its outbox until the peer's device has answered, so a closed link
 * lingers on the service thread, and exit waits for it. */
#include "paths/rdma/rc_link.h"

/* A device only finds out that its peer has gone by sending, so an idle link sends an empty write this often. */
#define PROBE_PERIOD (10 * SECOND)
/* Longer than a device retries. Soft-RoCE with much in flight can stop retrying and never report it. */
#define ANSWER_MAX (20 * SECOND)
#define LINGER_MAX (10 * SECOND)

/* Those that have been open, under the control lock. */
static struct list links;
static _Atomic uint32_t links_epoch;

void rc_ignore_change(void *owner)
{
	(void)owner;
}

int rc_refuse_child(struct rc_link *rc)
{
	return link_fail(&rc->link, -ECONNABORTED,
	                 "a connection over RDMA stays with the process that made it, and this is a forked child: "
	                 "leave rdma out of SHUNT_PATH");
}

/* The error state flushes the receives, which wakes whoever waits. */
static void sever(struct rc_link *rc)
{
	if (rc->is_severed)
		return;
	SHIELDED;
	rc->is_severed = true;
	verbs.modify_qp(rc->queue_pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	manager.disconnect(rc->client.id);
	if (rc->phase == RC_CLOSING)
		service_timer_start(&rc->timer, 0);
}

void rc_fail(struct rc_link *rc, int error, const char *why)
{
	if (((link_ended(&rc->link) & ENDED_PEER_WRITING) && error != -EPROTO) || rc->phase == RC_CLOSING)
		link_end(&rc->link, ENDED_PEER);
	else
		link_fail(&rc->link, error, why);
	sever(rc);
}

/* The send queue always has room for these two. */
static void say(struct rc_link *rc, uint32_t control)
{
	rc->said_shutdown = true;
	rc->said_disconnect = control == CONTROL_DISCONNECT;
	rc_add_message(rc, MESSAGE_CONTROL, control, (struct ibv_sge){ 0 }, rc->receiver.peer_list.address,
	               rc->receiver.peer_list.key);
	rc_ask_for_completion(rc);
}

void rc_shutdown(struct link *link)
{
	struct rc_link *rc = rc_of(link);
	if (rc_enter_unbiased(rc) != 0)
		return;
	unsigned ended = link_ended(link);
	if (ended & ENDED_IN_ERROR)
		sever(rc);
	else if ((ended & ENDED_WRITING) && (ended & ENDED_READING) && !rc->said_disconnect && !(ended & ENDED_PEER))
		say(rc, CONTROL_DISCONNECT);
	else if ((ended & ENDED_WRITING) && !rc->said_shutdown && !(ended & ENDED_PEER))
		say(rc, CONTROL_SHUTDOWN);
	else if (rc->has_leader)
		rc_ask_for_completion(rc);
	rc_leave(rc);
}

/* On iWARP a completion only means that TCP has the bytes, and the error state would abort it. This closes it in order,
 * and the connection manager says when that is over. */
static void drain(struct rc_link *rc)
{
	SHIELDED;
	rc->is_draining = true;
	verbs.modify_qp(rc->queue_pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD }, IBV_QP_STATE);
	manager.disconnect(rc->client.id);
}

/* Under the lock: goes on with the goodbye, and returns whether there is nothing left to wait for. A reset has no
 * goodbye, but still waits: a stock peer would take it for the end of a shorter stream. */
static bool wind_down(struct rc_link *rc)
{
	rc_progress(rc);
	if (rc->is_severed || (link_ended(&rc->link) & ENDED_PEER))
		return true;
	if (rc_flush_locked(rc) != 0)
		return false;
	if (!rc->said_disconnect)
		say(rc, CONTROL_DISCONNECT);
	else if (rc->sender.signalled_requests != rc->sender.requests)
		rc_ask_for_completion(rc);
	bool is_answered = rc->sender.requests_done == rc->sender.requests;
	if (is_answered && rc->is_iwarp && !rc->is_draining)
		drain(rc);
	return is_answered && !rc->is_iwarp;
}

static void linger(struct rc_link *rc, bool is_out_of_time)
{
	rc_enter_unbiased(rc);
	bool is_over = is_out_of_time || wind_down(rc);
	if (!is_over) {
		rc_arm_locked(rc);
		is_over = wind_down(rc) || service_watch(&rc->watch, rc->link.source.fd, EPOLLIN) != 0;
	}
	if (is_over)
		sever(rc);
	rc_leave(rc);
	if (is_over)
		rc_free(rc);
}

static void channel_signalled(struct service_watch *watch, uint32_t events)
{
	(void)events;
	linger(container_of(watch, struct rc_link, watch), false);
}

static void begin_goodbye(struct rc_link *rc, bool reset)
{
	rc_progress(rc);
	/* As in TCP, bytes that will never be read make it a reset. */
	rc->said_disconnect |= reset || (rc->link.lanes == LANE_BYTES && rc->receiver.arrived != rc->receiver.consumed);
}

void rc_close(struct link *link, bool reset)
{
	struct rc_link *rc = rc_of(link);
	sys_close(link->fd);
	if (rc->phase == RC_SETTING_UP || rc->epoch != process_epoch) {
		rc_free(rc);
		return;
	}
	rc_enter_unbiased(rc);
	link->fd = -1;
	link->changed = rc_ignore_change;
	link->doorbell_taken = NULL;
	rc->phase = RC_CLOSING;
	rc_unmap_all(rc);
	begin_goodbye(rc, reset);
	rc_leave(rc);
	linger(rc, service_timer_start(&rc->timer, deadline_after(LINGER_MAX)) != 0);
}

/* A stock peer that is away may have no receive for the last few messages that its credit allowed. Its device says so
 * for as long as that lasts, and only ours can tell this from silence. */
static bool peer_may_be_full(const struct rc_sender *sender)
{
	/* With more than this outstanding, one that came before those few was signalled. */
	uint64_t unsignalled_max = sender->queue_size / 4 + BATCH_MAX + SPARE_RECEIVES;
	return (uint16_t)(sender->credit - sender->messages) < SPARE_RECEIVES &&
	       sender->requests - sender->requests_done <= unsignalled_max;
}

static void answer_is_due(struct service_timer *timer);

static void probe(struct rc_link *rc)
{
	const struct rc_sender *sender = &rc->sender;
	rc_enter_unbiased(rc);
	rc_progress(rc);
	bool is_idle = sender->requests == rc->probed_requests;
	/* An endpoint's accesses may rightly take long, and have time limits of their own. */
	bool is_unanswered =
		is_idle && sender->requests_done < sender->signalled_requests && rc->link.lanes == LANE_BYTES;
	if (is_idle && !rc->said_disconnect)
		rc_ask_for_completion(rc);
	rc->probed_requests = is_unanswered ? sender->signalled_requests : sender->requests;
	if (is_unanswered)
		rc->timer.expired = answer_is_due;
	if (!rc->is_severed)
		service_timer_start(&rc->timer, deadline_after(is_unanswered ? ANSWER_MAX : rc->probe_period));
	rc_leave(rc);
}

static void timer_expired(struct service_timer *timer)
{
	struct rc_link *rc = container_of(timer, struct rc_link, timer);
	if (rc->phase == RC_CLOSING)
		linger(rc, true);
	else
		probe(rc);
}

static void answer_is_due(struct service_timer *timer)
{
	struct rc_link *rc = container_of(timer, struct rc_link, timer);
	rc_enter_unbiased(rc);
	rc_progress(rc);
	if (rc->phase == RC_OPEN && rc->sender.requests_done < rc->probed_requests && !peer_may_be_full(&rc->sender))
		rc_fail(rc, -ETIMEDOUT, "the peer's RDMA device stopped answering");
	timer->expired = timer_expired;
	rc_leave(rc);
	timer_expired(timer);
}

void rc_keep_alive(struct link *link, unsigned seconds)
{
	struct rc_link *rc = rc_of(link);
	if (rc_enter_unbiased(rc) != 0)
		return;
	rc->probe_period = seconds ? min_size(seconds * SECOND, PROBE_PERIOD) : PROBE_PERIOD;
	rc->probed_requests = rc->sender.requests;
	rc->timer.expired = timer_expired;
	service_timer_start(&rc->timer, deadline_after(rc->probe_period));
	rc_leave(rc);
}

void rc_begin(struct rc_link *rc)
{
	if (links_epoch != process_epoch)
		list_init(&links);
	links_epoch = process_epoch;
	list_append(&links, &rc->in_process);
	rc->phase = RC_OPEN;
	rc->timer.expired = timer_expired;
	rc->watch.ready = channel_signalled;
	rc_enter_unbiased(rc);
	rc_give_credit(rc);
	rc_leave(rc);
	rc_keep_alive(&rc->link, 0);
}

static bool wind_down_all(bool is_first_time)
{
	bool all_over = true;
	control_lock();
	list_for_each(node, &links) {
		struct rc_link *rc = container_of(node, struct rc_link, in_process);
		if (rc_enter_unbiased(rc) != 0)
			continue;
		if (is_first_time) {
			link_end(&rc->link, ENDED_WRITING);
			begin_goodbye(rc, false);
		}
		all_over &= wind_down(rc);
		rc_leave(rc);
	}
	control_unlock();
	return all_over;
}

__attribute__((destructor)) void fabric_linger(void)
{
	const struct timespec pause = { .tv_nsec = MILLISECOND / 4 };
	if (links_epoch != process_epoch)
		return;
	uint64_t deadline = deadline_after(LINGER_MAX);
	for (bool is_first_time = true; !wind_down_all(is_first_time) && time_until(deadline) > 0;
	     is_first_time = false)
		sys(SYS_nanosleep, &pause);
}

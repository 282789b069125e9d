/* How a link ends: shutdown, close, failure, and the keepalive that finds a dead peer. Bytes that a send accepted exist
 * only in the outbox until the peer's device acknowledges them. So a closed link lingers on the service thread, and
 * exit waits for it. */
#include "base/owned_lock.h"
#include "paths/rdma/rc_link.h"

/* A device only finds out that its peer has gone by sending, so an idle link sends an empty write this often. */
#define PROBE_PERIOD (10 * SECOND)
/* How long to wait for an acknowledgement, which is longer than a device retries. Soft-RoCE with much in flight can
 * stop retrying and never report it. */
#define ANSWER_MAX (20 * SECOND)
#define LINGER_MAX (10 * SECOND)

/* The links that have reached RC_OPEN and are not yet freed. Changing the list needs the control lock and then
 * links_lock. Exit takes only the latter: a signal handler may call exit amid a poll, while the service thread holds
 * the control lock and waits for the poller's lock. */
static struct list links;
static struct owned_lock links_lock;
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

/* Moves the queue pair to the error state and disconnects. That flushes the receives, which wakes any waiting
 * thread. */
static void force_disconnect(struct rc_link *rc)
{
	if (rc->is_disconnected)
		return;
	PRESERVE_THREAD_STATE;
	rc->is_disconnected = true;
	verbs.modify_qp(rc->queue_pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	manager_disconnect(&rc->client);
	if (rc->phase == RC_CLOSING)
		service_timer_start(&rc->timer, 0);
}

void rc_fail(struct rc_link *rc, int error, const char *why)
{
	if (((link_ended(&rc->link) & ENDED_PEER_WRITING) && error != -EPROTO) || rc->phase == RC_CLOSING)
		link_end(&rc->link, ENDED_PEER);
	else
		link_fail(&rc->link, error, why);
	force_disconnect(rc);
}

/* Sends CONTROL_SHUTDOWN or CONTROL_DISCONNECT. The send queue always keeps room for both. */
static void send_control(struct rc_link *rc, uint32_t control)
{
	rc->sent_shutdown = true;
	rc->sent_disconnect = control == CONTROL_DISCONNECT;
	rc_add_message(rc, MESSAGE_CONTROL, control, (struct ibv_sge){ 0 }, rc->receiver.peer_list.address,
	               rc->receiver.peer_list.key);
	rc_ask_for_completion(rc);
}

void rc_shutdown(struct link *link)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock_unbiased(rc) != 0)
		return;
	unsigned ended = link_ended(link);
	if (ended & ENDED_IN_ERROR)
		force_disconnect(rc);
	else if ((ended & ENDED_WRITING) && (ended & ENDED_READING) && !rc->sent_disconnect && !(ended & ENDED_PEER))
		send_control(rc, CONTROL_DISCONNECT);
	else if ((ended & ENDED_WRITING) && !rc->sent_shutdown && !(ended & ENDED_PEER))
		send_control(rc, CONTROL_SHUTDOWN);
	else if (rc->has_leader)
		rc_ask_for_completion(rc);
	rc_unlock(rc);
}

/* On iWARP a completion only means that TCP has the bytes, and the error state would abort the TCP connection. This
 * closes it in order instead, and the connection manager reports when that is done. */
static void drain(struct rc_link *rc)
{
	PRESERVE_THREAD_STATE;
	rc->is_draining = true;
	verbs.modify_qp(rc->queue_pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD }, IBV_QP_STATE);
	manager_disconnect(&rc->client);
}

/* Takes the next step of closing, under the lock, and returns true once there is nothing left to wait for. A reset
 * sends no CONTROL_DISCONNECT, but still waits for the bytes in flight: otherwise a stock peer would take the reset for
 * the end of a shorter stream. */
static bool continue_close(struct rc_link *rc)
{
	rc_progress(rc);
	if (rc->is_disconnected || (link_ended(&rc->link) & ENDED_PEER))
		return true;
	if (rc_flush_locked(rc) != 0)
		return false;
	if (!rc->sent_disconnect)
		send_control(rc, CONTROL_DISCONNECT);
	else if (rc->sender.signalled_requests != rc->sender.requests)
		rc_ask_for_completion(rc);
	bool is_answered = rc->sender.requests_done == rc->sender.requests;
	if (is_answered && rc->is_iwarp && !rc->is_draining)
		drain(rc);
	return is_answered && !rc->is_iwarp;
}

static void linger(struct rc_link *rc, bool is_out_of_time)
{
	rc_lock_unbiased(rc);
	bool is_over = is_out_of_time || continue_close(rc);
	if (!is_over) {
		rc_arm_locked(rc);
		is_over = continue_close(rc) || service_watch(&rc->watch, rc->link.source.fd, EPOLLIN) != 0;
	}
	if (is_over)
		force_disconnect(rc);
	rc_unlock(rc);
	if (is_over)
		rc_free(rc);
}

static void channel_signalled(struct service_watch *watch, uint32_t events)
{
	(void)events;
	linger(container_of(watch, struct rc_link, watch), false);
}

static void begin_close(struct rc_link *rc, bool reset)
{
	rc_progress(rc);
	/* As in TCP, bytes that will never be read make it a reset. */
	rc->sent_disconnect |= reset || (rc->link.lanes == LANE_BYTES && rc->receiver.arrived != rc->receiver.consumed);
}

void rc_close(struct link *link, bool reset)
{
	struct rc_link *rc = rc_of(link);
	sys_close(link->fd);
	if (rc->phase == RC_SETTING_UP || rc->epoch != process_epoch) {
		rc_abandon(rc);
		return;
	}
	rc_lock_unbiased(rc);
	link->fd = -1;
	link->changed = rc_ignore_change;
	link->doorbell_taken = NULL;
	rc->phase = RC_CLOSING;
	rc_unmap_all(rc);
	begin_close(rc, reset);
	rc_unlock(rc);
	linger(rc, service_timer_start(&rc->timer, deadline_after(LINGER_MAX)) != 0);
}

/* A stock peer whose program is not reading may have no receive posted for the last few messages that its credit
 * allowed. Its device answers "receiver not ready" for as long as that lasts, and only the local device can tell that
 * from silence. */
static bool peer_may_be_full(const struct rc_sender *sender)
{
	/* If more requests than this are outstanding, a signalled one came before those last few messages. */
	uint64_t unsignalled_max = sender->queue_size / 4 + BATCH_MAX + SPARE_RECEIVES;
	return (uint16_t)(sender->credit - sender->messages) < SPARE_RECEIVES &&
	       sender->requests - sender->requests_done <= unsignalled_max;
}

static void answer_is_due(struct service_timer *timer);

static void probe(struct rc_link *rc)
{
	const struct rc_sender *sender = &rc->sender;
	rc_lock_unbiased(rc);
	rc_progress(rc);
	bool is_idle = sender->requests == rc->probed_requests;
	/* An endpoint's accesses may rightly take long, and have time limits of their own. */
	bool is_unanswered =
		is_idle && sender->requests_done < sender->signalled_requests && rc->link.lanes == LANE_BYTES;
	if (is_idle && !rc->sent_disconnect)
		rc_ask_for_completion(rc);
	rc->probed_requests = is_unanswered ? sender->signalled_requests : sender->requests;
	if (is_unanswered)
		rc->timer.expired = answer_is_due;
	if (!rc->is_disconnected)
		service_timer_start(&rc->timer, deadline_after(is_unanswered ? ANSWER_MAX : rc->probe_period));
	rc_unlock(rc);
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
	rc_lock_unbiased(rc);
	rc_progress(rc);
	if (rc->phase == RC_OPEN && rc->sender.requests_done < rc->probed_requests && !peer_may_be_full(&rc->sender))
		rc_fail(rc, -ETIMEDOUT, "the peer's RDMA device stopped answering");
	timer->expired = timer_expired;
	rc_unlock(rc);
	timer_expired(timer);
}

void rc_keep_alive(struct link *link, unsigned seconds)
{
	struct rc_link *rc = rc_of(link);
	if (rc_lock_unbiased(rc) != 0)
		return;
	rc->probe_period = seconds ? min_size(seconds * SECOND, PROBE_PERIOD) : PROBE_PERIOD;
	rc->probed_requests = rc->sender.requests;
	rc->timer.expired = timer_expired;
	service_timer_start(&rc->timer, deadline_after(rc->probe_period));
	rc_unlock(rc);
}

static void add_to_links(struct rc_link *rc)
{
	if (links_epoch != process_epoch) {
		list_init(&links);
		links_lock = (struct owned_lock){ 0 };
		links_epoch = process_epoch; /* last, paired with the load in fabric_linger */
	}
	owned_lock(&links_lock, NEVER);
	list_append(&links, &rc->in_process);
	owned_unlock(&links_lock);
}

void rc_remove_from_links(struct rc_link *rc)
{
	if (!list_linked(&rc->in_process))
		return;
	owned_lock(&links_lock, NEVER);
	list_remove(&rc->in_process);
	owned_unlock(&links_lock);
}

void rc_begin(struct rc_link *rc)
{
	rc->phase = RC_OPEN;
	rc->timer.expired = timer_expired;
	rc->watch.ready = channel_signalled;
	rc_lock_unbiased(rc);
	rc_give_credit(rc);
	rc_unlock(rc);
	rc_keep_alive(&rc->link, 0);
	add_to_links(rc);
}

static bool continue_close_all(bool is_first_time)
{
	bool all_over = true;
	if (!owned_lock(&links_lock, LINGER_MAX))
		return true; /* a signal handler has interrupted a change to the list */
	list_for_each(node, &links) {
		struct rc_link *rc = container_of(node, struct rc_link, in_process);
		if (rc_lock_unbiased(rc) != 0)
			continue;
		if (is_first_time) {
			link_end(&rc->link, ENDED_WRITING);
			begin_close(rc, false);
		}
		all_over &= continue_close(rc);
		rc_unlock(rc);
	}
	owned_unlock(&links_lock);
	return all_over;
}

__attribute__((destructor)) void fabric_linger(void)
{
	const struct timespec pause = { .tv_nsec = MILLISECOND / 4 };
	if (links_epoch != process_epoch)
		return;
	uint64_t deadline = deadline_after(LINGER_MAX);
	for (bool is_first_time = true; !continue_close_all(is_first_time) && time_until(deadline) > 0;
	     is_first_time = false)
		sys(SYS_nanosleep, &pause);
}

/* Completion queues and completion channels: creating, polling, arming and destroying them. */
#include "core/adapter/queue_pair.h"

#include <stdlib.h>

/* So many empty polls within this time count as spinning. */
enum { EMPTY_POLLS_A_YIELD = 128 };
#define SPINNING_TIME_MAX (100 * MICROSECOND)

struct completion_channel {
	struct ibv_comp_channel public;
	struct event_queue event_queue;
};

static struct event_queue *event_queue_of_channel(struct ibv_comp_channel *public)
{
	return &container_of(public, struct completion_channel, public)->event_queue;
}

int shunt_adapter_create_channel(struct ibv_context *context, struct ibv_comp_channel **out)
{
	struct completion_channel *channel = malloc(sizeof *channel);
	int error = channel ? event_queue_open(&channel->event_queue) : -ENOMEM;
	if (error) {
		free(channel);
		return error;
	}
	channel->public = (struct ibv_comp_channel){ .context = context, .fd = channel->event_queue.fd };
	*out = &channel->public;
	return 0;
}

int shunt_adapter_destroy_channel(struct ibv_comp_channel *channel)
{
	int error = adapter_enter_unbiased(NULL); /* its context may have been closed */
	if (error)
		return error;
	int users = channel->refcnt;
	adapter_leave();
	if (users > 0)
		return misuse(-EBUSY, "a completion channel cannot be destroyed while %d completion queues use it",
		              users);
	event_queue_close(event_queue_of_channel(channel));
	free(container_of(channel, struct completion_channel, public));
	return 0;
}

int shunt_adapter_next_notified(struct ibv_comp_channel *channel, struct ibv_cq **out)
{
	struct queued_event *queued_event;
	if (context_of(channel->context)->epoch != process_epoch)
		return adapter_refuse_child();
	int error = event_queue_take(event_queue_of_channel(channel), &queued_event);
	if (error)
		return error;
	*out = (struct ibv_cq *)queued_event->subject;
	if (unlikely(adapter.is_checking) && completion_queue_of(*out)->must_poll == thread_id())
		check_found_unpolled_queue(*out);
	completion_queue_of(*out)->must_poll = 0;
	completion_queue_of(*out)->comp_events_taken++;
	adapter_leave();
	free(queued_event);
	return 0;
}

static void disarm(struct completion_queue *queue)
{
	if (queue->armed)
		adapter_count_armed(-1);
	queue->armed = ARMED_FOR_NOTHING;
}

static bool is_awaited(const struct completion_queue *queue, uint32_t position)
{
	const struct completion *completion = &queue->entries[position & queue->mask];
	return queue->armed == ARMED_FOR_ANY ||
	       (queue->armed && (completion->is_solicited || completion->public.status != IBV_WC_SUCCESS));
}

static void announce(struct completion_queue *queue)
{
	disarm(queue);
	queue->announced = queue->shown;
	event_queue_post(event_queue_of_channel(queue->public.channel), queue->queued_event);
	queue->queued_event = NULL;
}

static void show_next(struct completion_queue *queue)
{
	if (unlikely(is_awaited(queue, queue->shown++)))
		announce(queue);
}

static void show_those_due(struct completion_queue *queue)
{
	while (queue->shown != queue->added && time_until(queue->entries[queue->shown & queue->mask].due) == 0)
		show_next(queue);
	if (queue->shown != queue->added && !service_timer_is_running(&queue->delay_timer))
		service_timer_start(&queue->delay_timer, queue->entries[queue->shown & queue->mask].due);
}

static void delay_is_over(struct service_timer *timer)
{
	adapter_enter_unbiased(NULL);
	show_those_due(container_of(timer, struct completion_queue, delay_timer));
	adapter_leave();
}

/* Reports a lost completion. Its queue pair is in the middle of an operation, so that fails when it is next pumped. */
static void overflow(struct completion_queue *queue, const struct completion *lost)
{
	struct queue_pair *pair = queue_pair_find(lost->public.qp_num);
	if (pair && state_of(pair) != IBV_QPS_ERR) {
		pair->has_lost_completion = true;
		queue_pair_schedule(pair);
	}
	if (queue->has_overflowed)
		return;
	queue->has_overflowed = true;
	log_line(LOG_ERROR,
	         "shunt0: a completion queue of %d entries overflowed, and completions are lost: poll it sooner or "
	         "make it larger",
	         queue->public.cqe);
	context_raise(queue->public.context,
	              (struct ibv_async_event){ .element.cq = &queue->public, .event_type = IBV_EVENT_CQ_ERR }, queue,
	              &queue->events_taken);
}

void completion_add(struct ibv_cq *public, const struct completion *completion)
{
	struct completion_queue *queue = completion_queue_of(public);
	bypass_stop(queue);
	if (unlikely(queue->added - queue->taken == queue->mask)) {
		overflow(queue, completion);
		return;
	}
	struct completion *entry = &queue->entries[queue->added++ & queue->mask];
	*entry = *completion;
	if (unlikely(queue->has_stamps))
		entry->due = clock_now();
	if (likely(!queue->delay_timer.expired)) {
		show_next(queue);
	} else {
		uint32_t delay_us = adapter_random(settings()->faults.delay_us + 1);
		log_line(LOG_DEBUG, "shunt0: SHUNT_VERBS_FAULTS delays a completion by %u us", delay_us);
		entry->due = deadline_after(delay_us * MICROSECOND);
		show_those_due(queue);
	}
}

void completions_disown(struct ibv_cq *public, const uint32_t *freed)
{
	struct completion_queue *queue = completion_queue_of(public);
	for (uint32_t i = queue->taken; i != queue->added; i++)
		if (queue->entries[i & queue->mask].freed == freed)
			queue->entries[i & queue->mask].freed = NULL;
}

void completions_purge(struct ibv_cq *public, uint32_t pair_number)
{
	struct completion_queue *queue = completion_queue_of(public);
	uint32_t kept = queue->taken, hidden = 0;
	bypass_stop(queue);
	for (uint32_t i = queue->taken; i != queue->added; i++) {
		if (queue->entries[i & queue->mask].public.qp_num == pair_number)
			continue;
		hidden += i - queue->taken >= queue->shown - queue->taken;
		queue->entries[kept++ & queue->mask] = queue->entries[i & queue->mask];
	}
	queue->added = kept;
	queue->shown = kept - hidden;
	queue->announced = queue->taken;
}

int completions_take(struct completion_queue *queue, int room, struct ibv_wc *out)
{
	int count = 0;
	for (; count < room && queue->taken != queue->shown; count++) {
		const struct completion *entry = &queue->entries[queue->taken++ & queue->mask];
		out[count] = entry->public;
		queue->latest_stamp = entry->due;
		if (entry->freed)
			*entry->freed = entry->frees_up_to;
	}
	return count;
}

static ALWAYS_INLINE int poll_once(struct completion_queue *queue, int room, struct ibv_wc *out)
{
	enum { EVENTS_MAX = 64 };
	int count = completion_queue_is_bypassing(queue) ? bypass_poll(queue, room, out) : -EAGAIN;
	if (count >= 0 || unlikely((count = adapter_enter(queue->public.context)) != 0))
		return count;
	bypass_stop(queue);
	if (unlikely(adapter.is_checking)) {
		queue->must_poll = 0;
		check_release_held();
	}
	if (unlikely(adapter.delayed_ack_pair) && queue->added - queue->taken < (uint32_t)room)
		ack_send_delayed();
	int events = 0;
	adapter.is_in_poll = true;
	while (queue->added - queue->taken < (uint32_t)room && events < EVENTS_MAX && adapter_poll())
		events++;
	adapter.is_in_poll = false;
	if (events > 0 && !adapter.delayed_ack_pair)
		ack_delay_if_reply_is_likely();
	if (unlikely(queue->shown != queue->added))
		show_those_due(queue);
	count = completions_take(queue, room, out);
	adapter_leave();
	return count;
}

/* A thread that spins on its completion queue may be keeping its peer from the only core. One that polls between other
 * work would lose its turn for nothing. */
static OUT_OF_LINE void yield_if_spinning(void)
{
	static FAST_THREAD_LOCAL uint64_t looked_at;
	const uint64_t now = clock_now();
	if (now - looked_at < SPINNING_TIME_MAX)
		sys(SYS_sched_yield);
	looked_at = clock_now();
}

int shunt_adapter_poll(struct ibv_cq *public, int room, struct ibv_wc *out)
{
	static FAST_THREAD_LOCAL unsigned empty_polls;
	const int count = poll_once(completion_queue_of(public), room, out);
	if (count != 0)
		empty_polls = 0;
	else if (unlikely(++empty_polls % EMPTY_POLLS_A_YIELD == 0))
		yield_if_spinning();
	return count;
}

void shunt_adapter_want_stamps(struct ibv_cq *queue)
{
	completion_queue_of(queue)->has_stamps = true;
}

uint64_t shunt_adapter_latest_stamp(struct ibv_cq *queue)
{
	return completion_queue_of(queue)->latest_stamp;
}

static int arm(struct completion_queue *queue, bool solicited_only)
{
	if (!queue->queued_event && !(queue->queued_event = malloc(sizeof *queue->queued_event)))
		return -ENOMEM;
	bypass_stop(queue);
	queue->queued_event->subject = &queue->public;
	if (!queue->armed)
		adapter_count_armed(1);
	if (queue->armed != ARMED_FOR_ANY)
		queue->armed = solicited_only ? ARMED_FOR_SOLICITED : ARMED_FOR_ANY;
	/* As on NVIDIA's devices, on which UCX relies, a completion that came just before raises the event too. */
	const bool has_announced_some = queue->announced - queue->taken <= queue->shown - queue->taken;
	for (uint32_t at = has_announced_some ? queue->announced : queue->taken; at != queue->shown; at++)
		if (is_awaited(queue, at)) {
			queue->must_poll = thread_id();
			announce(queue);
			break;
		}
	return 0;
}

int shunt_adapter_notify(struct ibv_cq *public, bool solicited_only)
{
	struct completion_queue *queue = completion_queue_of(public);
	int error = adapter_enter(public->context);
	if (error)
		return error;
	check_release_held();
	error = public->channel ? arm(queue, solicited_only) : 0;
	adapter_leave();
	return error;
}

/* As devices do, rounds the size up to one less than a power of two. */
static int resize(struct completion_queue *queue, int size)
{
	uint32_t mask = 1;
	bypass_stop(queue);
	if (size < 1 || size > ADAPTER_CQ_MAX || (uint32_t)size < queue->added - queue->taken)
		return misuse(-EINVAL, "a completion queue cannot have %d entries: it holds %u, and takes from 1 to %d",
		              size, queue->added - queue->taken, ADAPTER_CQ_MAX);
	while (mask < (uint32_t)size)
		mask = 2 * mask + 1;
	struct completion *entries = malloc((mask + (size_t)1) * sizeof *entries);
	if (!entries)
		return -ENOMEM;
	for (uint32_t i = queue->taken; i != queue->added; i++)
		entries[i & mask] = queue->entries[i & queue->mask];
	free(queue->entries);
	queue->entries = entries;
	queue->mask = mask;
	queue->public.cqe = (int)mask;
	return 0;
}

int shunt_adapter_resize_cq(struct ibv_cq *queue, int size)
{
	int error = adapter_enter_unbiased(queue->context);
	if (!error) {
		error = resize(completion_queue_of(queue), size);
		adapter_leave();
	}
	return error;
}

int shunt_adapter_create_cq(struct ibv_context *context, int size, void *owner, struct ibv_comp_channel *channel,
                            int vector, struct ibv_cq **out)
{
	if (vector < 0 || vector >= context->num_comp_vectors || (channel && channel->context != context))
		return misuse(-EINVAL,
		              "a completion queue names a vector that the device lacks, or another context's channel");
	struct completion_queue *queue = adapter_allocate(sizeof *queue);
	int error = queue ? resize(queue, size) : -ENOMEM;
	if (error || (error = adapter_enter_unbiased(context)) != 0) {
		free(queue ? queue->entries : NULL);
		adapter_free(queue);
		return error;
	}
	context_of(context)->queues++;
	adapter.objects[OBJECT_COMPLETION_QUEUE]++;
	if (channel)
		channel->refcnt++;
	adapter_leave();
	shared_lock_init_private(&queue->lock);
	queue->delay_timer.expired = settings()->faults.delay_us ? delay_is_over : NULL;
	*out = &queue->public;
	(*out)->context = context;
	(*out)->channel = channel;
	(*out)->cq_context = owner;
	pthread_mutex_init(&(*out)->mutex, NULL);
	pthread_cond_init(&(*out)->cond, NULL);
	return 0;
}

static int unlink_cq(struct completion_queue *queue)
{
	struct ibv_cq *public = &queue->public;
	if (queue->users > 0)
		return misuse(-EBUSY, "a completion queue cannot be destroyed while a queue pair uses it");
	disarm(queue);
	service_timer_stop(&queue->delay_timer);
	event_queue_withdraw(&context_of(public->context)->events, queue, NULL);
	if (public->channel) {
		event_queue_withdraw(event_queue_of_channel(public->channel), public, NULL);
		public->channel->refcnt--;
	}
	context_of(public->context)->queues--;
	adapter.objects[OBJECT_COMPLETION_QUEUE]--;
	return 0;
}

int shunt_adapter_destroy_cq(struct ibv_cq *public)
{
	struct completion_queue *queue = completion_queue_of(public);
	control_lock(); /* needed to stop the queue's timer safely */
	int error = adapter_enter_unbiased(public->context);
	if (!error) {
		error = unlink_cq(queue);
		adapter_leave();
	}
	control_unlock();
	if (error)
		return error;
	await_acknowledgements(&public->mutex, &public->cond, &public->comp_events_completed, queue->comp_events_taken);
	await_acknowledgements(&public->mutex, &public->cond, &public->async_events_completed, queue->events_taken);
	free(queue->queued_event);
	free(queue->entries);
	adapter_free(queue);
	return 0;
}

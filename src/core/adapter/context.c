/* Device contexts (ibv_open_device), and their asynchronous events. */
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

struct raised_event {
	struct queued_event queued_event;
	struct ibv_async_event event;
	uint32_t *count;
};

static const struct verbs_context *context_model;
static struct verbs_ex_private *(*find_context_priv)(void);

void context_set_model(const struct verbs_context *model, struct verbs_ex_private *(*find_priv)(void))
{
	find_context_priv = find_priv;
	context_model = model;
}

int shunt_adapter_open(struct ibv_context **out)
{
	int error = log_check_settings();
	struct context *context = error ? NULL : malloc(sizeof *context);
	if (!context)
		return error ? error : -ENOMEM;
	*context = (struct context){ .epoch = process_epoch, .public = *context_model };
	if ((error = event_queue_open(&context->events)) != 0) {
		free(context);
		return error;
	}
	context->public.priv = find_context_priv ? find_context_priv() : NULL;
	*out = &context->public.context;
	(*out)->device = shunt_adapter_device();
	(*out)->cmd_fd = context->events.fd; /* takes no command, but programs expect one that dup accepts */
	(*out)->async_fd = context->events.fd;
	(*out)->num_comp_vectors = 1;
	pthread_mutex_init(&(*out)->mutex, NULL);
	return 0;
}

int shunt_adapter_close(struct ibv_context *public)
{
	struct context *context = context_of(public);
	int error = adapter_enter_unbiased(public);
	if (error)
		return error;
	queue_pairs_end_all_of(public);
	event_queue_close(&context->events);
	bool is_unused = context->domains + context->queues == 0;
	/* The kernel would free these now. They do not grow with a program's work, as regions and queue pairs do. */
	adapter.objects[OBJECT_DOMAIN] -= context->domains;
	adapter.objects[OBJECT_COMPLETION_QUEUE] -= context->queues;
	adapter_leave();
	if (is_unused)
		free(context);
	else
		log_line(LOG_INFO,
		         "shunt0: the program closed the device with protection domains or completion queues left");
	return 0;
}

/* Without memory the event is dropped, as the kernel drops a device's. Its object's state still shows the cause. */
void context_raise(struct ibv_context *context, struct ibv_async_event event, const void *subject, uint32_t *count)
{
	struct raised_event *raised = malloc(sizeof *raised);
	if (raised) {
		*raised = (struct raised_event){ .queued_event.subject = subject, .event = event };
		raised->count = count;
		event_queue_post(&context_of(context)->events, &raised->queued_event);
	}
}

int shunt_adapter_next_event(struct ibv_context *context, struct ibv_async_event *out)
{
	struct queued_event *queued_event;
	if (context_of(context)->epoch != process_epoch)
		return adapter_refuse_child();
	int error = event_queue_take(&context_of(context)->events, &queued_event);
	if (error)
		return error;
	struct raised_event *raised = container_of(queued_event, struct raised_event, queued_event);
	*out = raised->event;
	++*raised->count;
	adapter_leave();
	free(raised);
	return 0;
}

void await_acknowledgements(pthread_mutex_t *mutex, pthread_cond_t *changed, const uint32_t *acknowledged,
                            uint32_t taken)
{
	/* Another thread is often just about to acknowledge. */
	const struct timespec patience = { .tv_sec = time(NULL) + 2 };
	pthread_mutex_lock(mutex);
	while ((int32_t)(taken - *acknowledged) > 0 && pthread_cond_timedwait(changed, mutex, &patience) == 0)
		;
	if ((int32_t)(taken - *acknowledged) > 0)
		log_line(LOG_WARN,
		         "shunt0: a destroy call waits until %u events that the program took are acknowledged",
		         taken - *acknowledged);
	while ((int32_t)(taken - *acknowledged) > 0)
		pthread_cond_wait(changed, mutex);
	pthread_mutex_unlock(mutex);
}

void *adapter_allocate(size_t size)
{
	char *start = calloc(1, adapter.private_size + size);
	return start ? start + adapter.private_size : NULL;
}

void adapter_free(void *object)
{
	if (object)
		free((char *)object - adapter.private_size);
}

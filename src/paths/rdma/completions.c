/* Completion queues and their event channels, declared in device.h. */
#include "base/own_fd.h"
#include "paths/rdma/device.h"

int completions_open(struct completions *completions, struct device *device, uint32_t size)
{
	static atomic_uint vectors_used;
	struct ibv_context *context = device->context;
	*completions = (struct completions){ .channel = verbs.create_comp_channel(context), .blocks = true };
	if (!completions->channel)
		return library_error();
	if ((completions->channel->fd = own_fd_private(completions->channel->fd)) < 0)
		return -ENOMEM;
	int vector = (int)(vectors_used++ % (unsigned)max_size((size_t)context->num_comp_vectors, 1));
	completions->queue = verbs.create_cq(context, (int)size, NULL, completions->channel, vector);
	return completions->queue ? 0 : device_pin_error();
}

void completions_close(struct completions *completions)
{
	if (completions->queue)
		verbs.destroy_cq(completions->queue);
	if (completions->channel) {
		own_fd_release(&(int){ completions->channel->fd });
		verbs.destroy_comp_channel(completions->channel);
	}
}

void completions_set_blocking(struct completions *completions, bool blocks)
{
	if (completions->blocks != blocks)
		sys_set_nonblocking(completions->channel->fd, !blocks);
	completions->blocks = blocks;
}

bool completions_take_event(struct completions *completions)
{
	struct ibv_cq *queue;
	void *unused;
	if (!completions->is_armed)
		return false;
	PRESERVE_THREAD_STATE;
	completions_set_blocking(completions, false);
	if (verbs.get_cq_event(completions->channel, &queue, &unused) != 0)
		return false;
	verbs.ack_cq_events(queue, 1);
	completions->is_armed = false;
	return true;
}

int completions_arm(struct completions *completions)
{
	if (completions->is_armed)
		return 0;
	PRESERVE_THREAD_STATE;
	completions->is_armed = true;

	return -ibv_req_notify_cq(completions->queue, 0);
}

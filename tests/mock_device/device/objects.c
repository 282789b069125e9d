/* The table of objects, and the commands that make and destroy them. */
#include "mock_device/device/device.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Handles are never used again, so a stale one names nothing. */
enum { HANDLES_MAX = 1 << 24 };
static struct object **objects;
uint32_t handles_used = 1;

static struct object *any_object(uint32_t handle)
{
	return objects && handle < handles_used ? objects[handle] : NULL;
}

struct object *object_find(uint32_t handle, enum command_kind kind)
{
	struct object *object = any_object(handle);
	return object && object->kind == kind ? object : NULL;
}

struct object *object_new(enum command_kind kind, struct process *owner, uint32_t parent)
{
	struct object *object = calloc(1, sizeof *object);
	if (!object || handles_used == HANDLES_MAX || (!objects && !(objects = calloc(HANDLES_MAX, sizeof(void *)))))
		abort();
	object->kind = kind;
	object->handle = handles_used++;
	object->parent = parent;
	object->owner = owner;
	if (any_object(parent))
		objects[parent]->children++;
	return objects[object->handle] = object;
}

static void destroy(struct object *object)
{
	if (object->kind == CREATE_CHANNEL) {
		close(object->pipe);
	} else if (object->kind == CREATE_COMPLETIONS) {
		munmap(object->completions.ring, ring_size(object->completions.size));
	} else if (object->kind == CREATE_PAIR) {
		object->pair.send_completions = object->pair.receive_completions = 0;
		fail_pair(object);
	} else if (object->kind == CREATE_ID) {
		object->id.state = object->id.state == LISTENING ? IDLE : object->id.state;
		end_connection(object);
		if (object->id.tcp_port)
			close(object->id.tcp_port);
	}
	if (any_object(object->parent))
		objects[object->parent]->children--;
	objects[object->handle] = NULL;
	free(object);
}

void destroy_all_of(const struct process *process)
{
	for (uint32_t handle = handles_used; handle-- > 1;)
		if (objects[handle] && objects[handle]->owner == process)
			destroy(objects[handle]);
}

/* As on mlx5, max_qp_wr counts blocks of 64 bytes, and a send request takes several. */
static bool fits(const struct ibv_qp_cap *limits)
{
	enum { BLOCK = 64, REQUEST_HEAD = 68 };
	uint64_t blocks = (REQUEST_HEAD + (uint64_t)limits->max_inline_data + BLOCK - 1) / BLOCK;
	return limits->max_inline_data <= INLINE_MAX && limits->max_send_wr * blocks <= QUEUE_MAX &&
	       limits->max_recv_wr <= QUEUE_MAX;
}

static int create(struct process *process, const struct command *command, int fd)
{
	if (command->kind == CREATE_PAIR && (!fits(&command->pair.limits) || (is_iwarp && command->pair.is_datagram)))
		return -EINVAL;
	struct object *object = object_new(command->kind, process, command->handle);
	if (command->kind == CREATE_REGION) {
		object->region.address = command->region.address;
		object->region.size = command->region.size;
		object->region.rights = command->number;
	} else if (command->kind == CREATE_CHANNEL) {
		object->pipe = fd;
	} else if (command->kind == CREATE_COMPLETIONS) {
		object->completions.size = command->number;
		object->completions.cookie = command->cookie;
		object->completions.ring =
			mmap(NULL, ring_size(command->number), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		close(fd);
	} else if (command->kind == CREATE_PAIR) {
		object->pair.send_completions = command->pair.send_completions;
		object->pair.receive_completions = command->pair.receive_completions;
		object->pair.limits = command->pair.limits;
		object->pair.is_datagram = command->pair.is_datagram;
		object->pair.signals_all = command->pair.signals_all;
	}
	return (int)object->handle;
}

static int obey_for_pair(struct object *pair, const struct command *command)
{
	if (command->kind == POST_SEND)
		post_send(pair, &command->send);
	else if (command->kind == POST_RECEIVES)
		for (uint32_t i = 0; i < command->number; i++)
			post_receive(pair, command->receives[i]);
	else if (command->number == IBV_QPS_ERR)
		fail_pair(pair);
	else if (pair->pair.state == IBV_QPS_ERR)
		return -EINVAL;
	else
		pair->pair.state = command->number;
	return 0;
}

struct reply obey(struct process *process, const struct command *command, int fd)
{
	struct object *object = any_object(command->handle);
	struct reply reply = { 0 };
	if (command->kind == HELLO) {
		process->memory = fd;
	} else if (command->kind < DESTROY) {
		reply.result = create(process, command, fd);
	} else if (!object || object->owner != process) {
		complain("a command named an object that the process does not have");
		reply.result = -EINVAL;
	} else if (command->kind == DESTROY && object->kind == CREATE_DOMAIN && object->children > 0) {
		complain("a protection domain was freed while in use");
		reply.result = -EBUSY;
	} else if (command->kind == DESTROY) {
		destroy(object);
	} else if (object->kind == CREATE_PAIR) {
		reply.result = obey_for_pair(object, command);
	} else {
		reply.result = obey_for_id(object, command);
		reply.own = object->id.own;
	}
	return reply;
}

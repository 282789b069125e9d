/* The stand-in's part of libibverbs. With MOCK_DEVICE_OLD_KERNEL set, it treats forks as on Linux before 5.12. */
#include "mock_device/library/library.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#undef ibv_reg_mr
#undef ibv_query_port

struct channel {
	struct ibv_comp_channel public;
	uint32_t handle;
};

struct completions {
	struct ibv_cq public;
	struct completion_ring *ring;
};

struct pair {
	struct ibv_qp public;
	uint32_t inline_size;
};

static _Atomic size_t pinned_bytes;
static bool keeps_pins_from_children;

size_t mock_pinned_bytes(void)
{
	return pinned_bytes;
}

bool speaks_iwarp(void)
{
	return getenv(IWARP_VARIABLE);
}

static int poll_completions(struct ibv_cq *queue, int room, struct ibv_wc *out)
{
	struct completion_ring *ring = ((struct completions *)queue)->ring;
	int count = 0;
	for (; count < room && ring->polled != ring->added; ring->polled++)
		out[count++] = ring->entries[ring->polled % (uint32_t)queue->cqe];
	return count;
}

static int arm_completions(struct ibv_cq *queue, int solicited_only)
{
	(void)solicited_only;
	((struct completions *)queue)->ring->is_armed = true;
	return 0;
}

/* irdma hands the first entry of a list to the device even if the count is 0. */
static struct ibv_sge first_entry(const struct ibv_sge *list, int count)
{
	if (count == 0 && list && list->length > 0) {
		fputs("mock device: a request with no entries points to one that is not empty\n", stderr);
		abort();
	}
	return list ? *list : (struct ibv_sge){ 0 };
}

static int post_sends(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
	for (; (*refused = request); request = request->next) {
		struct command command = { POST_SEND, pair->handle, 0,
			                   .send = { *request, first_entry(request->sg_list, request->num_sge), "" } };
		const struct ibv_sge *local = &command.send.local;
		bool is_inline = request->send_flags & IBV_SEND_INLINE;
		if ((is_inline && local->length > ((struct pair *)pair)->inline_size) ||
		    (pair->context->device->transport_type == IBV_TRANSPORT_IWARP && request->opcode != IBV_WR_SEND &&
		     request->opcode != IBV_WR_RDMA_WRITE && request->opcode != IBV_WR_RDMA_READ))
			return EINVAL;
		if (is_inline && local->length > 0)
			memcpy(command.send.inline_bytes, (const void *)local->addr, local->length);
		if (ask(&command, -1).result < 0)
			return errno;
	}
	return 0;
}

static int post_receives(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
	while ((*refused = request)) {
		struct command command = { .kind = POST_RECEIVES, .handle = pair->handle };
		for (; request && command.number < RECEIVES_AT_ONCE; request = request->next)
			command.receives[command.number++] =
				(struct receive_request){ request->wr_id,
				                          first_entry(request->sg_list, request->num_sge) };
		if (ask(&command, -1).result < 0)
			return errno;
	}
	return 0;
}

static struct ibv_device the_device = { .name = DEVICE_NAME };

__attribute__((constructor)) static void choose_transport(void)
{
	the_device.transport_type = speaks_iwarp() ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
}

struct ibv_context *shared_context(void)
{
	static struct ibv_context context = {
		.device = &the_device,
		.num_comp_vectors = 1,
		.ops = { .poll_cq = poll_completions,
		         .req_notify_cq = arm_completions,
		         .post_send = post_sends,
		         .post_recv = post_receives },
	};
	return &context;
}

static void *copy_of(const void *object, size_t size)
{
	void *copy = malloc(size);
	if (!copy)
		abort();
	return memcpy(copy, object, size);
}

#define NEW(type, ...) ((type *)copy_of(&(type){ __VA_ARGS__ }, sizeof(type)))

static int destroy_and_free(uint32_t handle, void *object)
{
	int error = destroy_object(handle);
	free(object);
	return error;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return !getenv("MOCK_DEVICE_OLD_KERNEL") ? IBV_FORK_UNNEEDED
	       : keeps_pins_from_children        ? IBV_FORK_ENABLED
	                                         : IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
	keeps_pins_from_children = ibv_is_fork_initialized() != IBV_FORK_UNNEEDED;
	return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	(void)device;
	struct ibv_context *context = copy_of(shared_context(), sizeof *context);
	context->cmd_fd = (int)syscall(SYS_eventfd2, 0, EFD_CLOEXEC);
	context->async_fd = (int)syscall(SYS_eventfd2, 0, EFD_CLOEXEC);
	if (context->cmd_fd >= 0 && context->async_fd >= 0)
		return context;
	ibv_close_device(context);
	return NULL;
}

int ibv_close_device(struct ibv_context *context)
{
	close_descriptor(context->cmd_fd);
	close_descriptor(context->async_fd);
	free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits)
{
	(void)context;
	*limits = (struct ibv_device_attr){ .max_qp_wr = QUEUE_MAX,
		                            .max_cqe = 4 * QUEUE_MAX,
		                            .max_qp_rd_atom = 16,
		                            .max_qp_init_rd_atom = 16,
		                            .atomic_cap = speaks_iwarp() ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
		                            .phys_port_cnt = 1 };
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *out)
{
	(void)context, (void)number;
	struct ibv_port_attr *port = (struct ibv_port_attr *)out;
	port->state = IBV_PORT_ACTIVE;
	port->max_mtu = port->active_mtu = IBV_MTU_4096;
	port->max_msg_sz = 1 << 30;
	port->gid_tbl_len = 1;
	port->link_layer = IBV_LINK_LAYER_ETHERNET;
	return 0;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	(void)context, (void)port, (void)index;
	*gid = (union ibv_gid){ 0 };
	return 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	(void)context, (void)event;
	errno = EAGAIN;
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	(void)event;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	int handle = ask(&(struct command){ .kind = CREATE_DOMAIN }, -1).result;
	return handle < 0 ? NULL : NEW(struct ibv_pd, context, (uint32_t)handle);
}

int ibv_dealloc_pd(struct ibv_pd *domain)
{
	return destroy_and_free(domain->handle, domain);
}

static long advise_pages(void *address, size_t size, int advice)
{
	size_t before = (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
	return syscall(SYS_madvise, (char *)address - before, before + size, advice);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *address, size_t size, int rights)
{
	enum { POPULATE_READ = 22, POPULATE_WRITE = 23 }; /* unknown before Linux 5.14, which then refuses nothing */
	if (advise_pages(address, size, rights & IBV_ACCESS_LOCAL_WRITE ? POPULATE_WRITE : POPULATE_READ) != 0 &&
	    advise_pages(NULL, 0, POPULATE_READ) == 0) {
		errno = EFAULT;
		return NULL;
	}
	const struct command command = { CREATE_REGION, domain->handle, (uint32_t)rights,
		                         .region = { (uintptr_t)address, size } };
	int handle = ask(&command, -1).result;
	if (handle < 0)
		return NULL;
	if (keeps_pins_from_children)
		advise_pages(address, size, MADV_DONTFORK);
	pinned_bytes += size;
	uint32_t key = (uint32_t)handle;
	return NEW(struct ibv_mr, domain->context, domain, address, size, key, key, key);
}

int ibv_dereg_mr(struct ibv_mr *region)
{
	if (keeps_pins_from_children)
		advise_pages(region->addr, region->length, MADV_DOFORK);
	pinned_bytes -= region->length;
	return destroy_and_free(region->handle, region);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	int fd, handle = open_channel(&fd);
	return handle < 0 ? NULL : &NEW(struct channel, { context, fd, 0 }, (uint32_t)handle)->public;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	close_descriptor(channel->fd);
	return destroy_and_free(((struct channel *)channel)->handle, channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *owner, struct ibv_comp_channel *channel,
                             int vector)
{
	(void)vector;
	int fd = memfd_create("mock-completions", MFD_CLOEXEC);
	if (fd < 0)
		return NULL;
	size_t bytes = ring_size((uint32_t)size);
	void *ring = ftruncate(fd, (off_t)bytes) == 0 ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
	                                              : MAP_FAILED;
	if (ring == MAP_FAILED)
		abort();
	struct completions *queue = NEW(
		struct completions, { .context = context, .channel = channel, .cq_context = owner, .cqe = size }, ring);
	const struct command command = { CREATE_COMPLETIONS, channel ? ((struct channel *)channel)->handle : 0,
		                         (uint32_t)size, .cookie = (uintptr_t)queue };
	queue->public.handle = (uint32_t)ask(&command, fd).result;
	close_descriptor(fd);
	return &queue->public;
}

int ibv_destroy_cq(struct ibv_cq *queue)
{
	munmap(((struct completions *)queue)->ring, ring_size((uint32_t)queue->cqe));
	return destroy_and_free(queue->handle, queue);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **owner)
{
	uint64_t cookie;
	if (read(channel->fd, &cookie, sizeof cookie) != sizeof cookie) /* libc's, which is a cancellation point */
		return -1;
	*queue = (struct ibv_cq *)cookie;
	*owner = (*queue)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *queue, unsigned count)
{
	(void)queue, (void)count;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted)
{
	const struct command command = { CREATE_PAIR, domain->handle, 0,
		                         .pair = { wanted->send_cq->handle, wanted->recv_cq->handle, wanted->cap,
		                                   wanted->qp_type == IBV_QPT_UD, wanted->sq_sig_all } };
	int handle = ask(&command, -1).result;
	const struct ibv_qp pair = {
		.context = domain->context, .pd = domain, .handle = (uint32_t)handle, .qp_num = (uint32_t)handle
	};
	return handle < 0 ? NULL : &NEW(struct pair, pair, wanted->cap.max_inline_data)->public;
}

int ibv_modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *attributes, int mask)
{
	const struct command command = { .kind = MODIFY_PAIR, .handle = pair->handle, .number = attributes->qp_state };
	return mask & IBV_QP_STATE ? -ask(&command, -1).result : 0;
}

int ibv_destroy_qp(struct ibv_qp *pair)
{
	return destroy_and_free(pair->handle, pair);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *attributes)
{
	(void)attributes;
	return NEW(struct ibv_ah, domain->context, domain, 0);
}

int ibv_destroy_ah(struct ibv_ah *handle)
{
	free(handle);
	return 0;
}

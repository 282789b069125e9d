/* The device list, contexts and queries. */
#include <stdlib.h>

#include "core/cm/api.h"
#include "faces/verbs/face.h"

#undef ibv_query_port

static int poll_queue(struct ibv_cq *queue, int room, struct ibv_wc *out)
{
	return room < 0 ? -EINVAL : shunt_adapter_poll(queue, room, out);
}

static int notify(struct ibv_cq *queue, int solicited_only)
{
	return -shunt_adapter_notify(queue, solicited_only);
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *requests, struct ibv_send_wr **refused)
{
	struct ibv_send_wr *unwanted;
	return -shunt_adapter_post_send(pair, requests, refused ? refused : &unwanted);
}

static int post_receive(struct ibv_qp *pair, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused)
{
	struct ibv_recv_wr *unwanted;
	return -shunt_adapter_post_receive(pair, requests, refused ? refused : &unwanted);
}

static int post_shared(struct ibv_srq *queue, struct ibv_recv_wr *requests, struct ibv_recv_wr **refused)
{
	struct ibv_recv_wr *unwanted;
	return -shunt_adapter_post_shared(queue, requests, refused ? refused : &unwanted);
}

/* Copies a struct that grows with rdma-core's releases into the caller's version, which has `room` bytes. */
static void copy_sized(void *to, size_t room, const void *from, size_t size)
{
	memset(to, 0, room);
	memcpy(to, from, size < room ? size : room);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *out, size_t room)
{
	(void)context;
	struct ibv_port_attr attributes;
	int error = shunt_adapter_describe_port(port, &attributes);
	if (!error)
		copy_sized(out, room, &attributes, sizeof attributes);
	return errno_value(error);
}

static int query_extended(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                          struct ibv_device_attr_ex *out, size_t room)
{
	(void)context, (void)input;
	enum {
		SENDS = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV,
		ALL = SENDS | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC,
		KILOHERTZ_OF_NANOSECONDS = 1000000,
	};
	struct ibv_device_attr_ex attributes = {
		.odp_caps = { IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
		              { ALL, SENDS | IBV_ODP_SUPPORT_WRITE, SENDS } },
		.xrc_odp_caps = ALL,
		.completion_timestamp_mask = UINT64_MAX,
		.hca_core_clock = KILOHERTZ_OF_NANOSECONDS,
		.phys_port_cnt_ex = 1,
	};
	shunt_adapter_describe(&attributes.orig_attr);
	attributes.device_cap_flags_ex = attributes.orig_attr.device_cap_flags;
	copy_sized(out, room, &attributes, sizeof attributes);
	return 0;
}

/* The inline wrappers answer EOPNOTSUPP for each operation that is left out. */
static struct verbs_context model = {
	.query_port = query_port,
	.query_device_ex = query_extended,
	.create_cq_ex = create_extended_cq,
	.create_qp_ex = create_extended_qp,
	.sz = sizeof model,
	.context = { .ops = { .poll_cq = poll_queue,
	                      .req_notify_cq = notify,
	                      .post_send = post_send,
	                      .post_recv = post_receive,
	                      .post_srq_recv = post_shared },
	             .abi_compat = __VERBS_ABI_IS_EXTENDED },
};

static void install(void)
{
	add_operations(&model);
	shunt_cm_install();
	shunt_adapter_install(&model, refusing_provider, sizeof(union face_private));
}

void face_install(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, install);
}

/* Installs at load time, since the program's first rsocket would otherwise load rdma-core to use a real device. */
static __attribute__((constructor)) void install_at_load(void)
{
	face_install();
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list = calloc(2, sizeof(void *));
	if (list)
		list[0] = shunt_adapter_device();
	if (num_devices)
		*num_devices = list != NULL;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
	(void)device;
	struct ibv_device_attr attributes;
	shunt_adapter_describe(&attributes);
	return attributes.node_guid;
}

int ibv_get_device_index(struct ibv_device *device)
{
	(void)device;
	return -1; /* as for any device that the kernel has not numbered */
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = NULL;
	face_install();
	return object_or_null(device == shunt_adapter_device() ? shunt_adapter_open(&context) : -ENODEV, &context);
}

int ibv_close_device(struct ibv_context *context)
{
	return minus_one_or_zero(shunt_adapter_close(context));
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	(void)context;
	shunt_adapter_describe(device_attr);
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr)
{
	return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
	                  offsetof(struct ibv_port_attr, port_cap_flags2));
}

/* The unit is 100 Mb/s. */
static int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *out)
{
	(void)context;
	*out = (uint64_t)ADAPTER_GIGABITS * 10;
	return errno_value(port == ADAPTER_PORT ? 0 : -EINVAL);
}
EXPORT_AS(query_port_speed, ibv_query_port_speed);

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
	(void)context;
	const int error = shunt_adapter_gid(port_num, (uint32_t)index, gid);
	return minus_one_or_zero(error == -ENODATA ? 0 : error);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index, struct ibv_gid_entry *entry,
                      uint32_t flags, size_t entry_size)
{
	(void)context;
	struct ibv_gid_entry found = { .gid_index = gid_index, .port_num = port_num, .gid_type = IBV_GID_TYPE_IB };
	int error = flags ? -EINVAL : shunt_adapter_gid(port_num, gid_index, &found.gid);
	if (!error)
		copy_sized(entry, entry_size, &found, sizeof found);
	return -error;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
                             uint32_t flags, size_t entry_size)
{
	uint32_t count = 0;
	for (union ibv_gid gid; shunt_adapter_gid(ADAPTER_PORT, count, &gid) == 0;)
		count++;
	if (flags || max_entries < count)
		return -EINVAL;
	for (uint32_t i = 0; i < count; i++)
		_ibv_query_gid_ex(context, ADAPTER_PORT, i, (void *)((char *)entries + i * entry_size), 0, entry_size);
	return count;
}

/* Private to rdma-core, whose ibv_devinfo calls it. Type 0 is InfiniBand's. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index, int *type)
{
	union ibv_gid gid;
	*type = 0;
	return ibv_query_gid(context, port_num, (int)index, &gid);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	(void)context;
	*pkey = DEFAULT_PKEY;
	return minus_one_or_zero(port_num == ADAPTER_PORT && index == 0 ? 0 : -EINVAL);
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
	(void)context;
	return minus_one_or_zero(port_num == ADAPTER_PORT && pkey == DEFAULT_PKEY ? 0 : -EINVAL);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return minus_one_or_zero(shunt_adapter_next_event(context, event));
}

/* Nothing is pinned, so a fork needs no care. */
int ibv_fork_init(void)
{
	return 0;
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

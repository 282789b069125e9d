#include "paths/rdma/device.h"

#include <ifaddrs.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/own_fd.h"

/* The open devices, under LEAF_DEVICES. The list holds a reference to each. */
static struct list devices;
static uint32_t devices_epoch;

static void close_device(struct device *device)
{
	PRESERVE_THREAD_STATE;
	if (device->domain)
		verbs.dealloc_pd(device->domain);
	if (device->context) {
		own_fd_release(&(int){ device->context->cmd_fd });
		own_fd_release(&(int){ device->context->async_fd });
		verbs.close_device(device->context);
	}
	free(device);
}

void device_release(struct device *device)
{
	if (device && device->epoch == process_epoch && --device->references == 0)
		close_device(device);
}

void device_retire(struct device *device)
{
	service_unwatch(&device->watch);
	leaf_lock(LEAF_DEVICES);
	bool was_listed = list_linked(&device->in_process);
	list_remove(&device->in_process);
	leaf_unlock(LEAF_DEVICES);
	if (was_listed)
		device_release(device);
}

/* Handles an asynchronous event. A queue pair's errors also show in its completions, so only the loss of the device
 * needs action. */
static void take_device_event(struct service_watch *watch, uint32_t events)
{
	(void)events;
	struct device *device = container_of(watch, struct device, watch);
	struct ibv_async_event event;
	bool is_gone;
	if (verbs.get_async_event(device->context, &event) == 0) {
		is_gone = event.event_type == IBV_EVENT_DEVICE_FATAL;
		verbs.ack_async_event(&event);
	} else {
		is_gone = errno != EAGAIN;
	}
	if (is_gone)
		device_retire(device);
}

static int open_device(struct ibv_device *which, struct device **out)
{
	struct device *device = malloc(sizeof *device);
	if (!device)
		return -ENOMEM;
	*device = (struct device){ .context = verbs.open_device(which),
		                   .is_iwarp = which->transport_type == IBV_TRANSPORT_IWARP,
		                   .references = 1,
		                   .epoch = process_epoch,
		                   .watch.ready = take_device_event };
	int error = device->context && (device->domain = verbs.alloc_pd(device->context)) ? 0 : library_error();
	if (!error)
		error = -verbs.query_device(device->context, &device->limits);
	if (!error && (own_fd_adopt(device->context->cmd_fd) < 0 || own_fd_adopt(device->context->async_fd) < 0))
		error = -ENOMEM;
	if (!error && (error = sys_set_nonblocking(device->context->async_fd, true)) == 0)
		error = service_watch(&device->watch, device->context->async_fd, EPOLLIN);
	if (error) {
		close_device(device);
		return error;
	}
	list_append(&devices, &device->in_process);
	*out = device;
	return 0;
}

static int hold_locked(struct ibv_device *which, struct device **out)
{
	*out = NULL;
	if (devices_epoch != process_epoch)
		list_init(&devices);
	devices_epoch = process_epoch;
	list_for_each(node, &devices)
		if (container_of(node, struct device, in_process)->context->device == which)
			*out = container_of(node, struct device, in_process);
	int error = *out ? 0 : open_device(which, out);
	if (*out)
		(*out)->references++;
	return error;
}

static bool is_allowed(const struct rdma_cm_id *id)
{
	const struct settings *wanted = settings();
	return id->verbs && (!*wanted->rdma_device || strcmp(id->verbs->device->name, wanted->rdma_device) == 0) &&
	       (!wanted->rdma_port || id->port_num == wanted->rdma_port);
}

int device_hold(const struct rdma_cm_id *id, struct device **out, struct ibv_port_attr *port)
{
	if (!is_allowed(id))
		return -EHOSTUNREACH;
	leaf_lock(LEAF_DEVICES);
	int error = hold_locked(id->verbs->device, out);
	leaf_unlock(LEAF_DEVICES);
	*port = (struct ibv_port_attr){ 0 };
	if (*out)
		error = -verbs.query_port((*out)->context, id->port_num, (struct _compat_ibv_port_attr *)port);
	return error ? error : port->state == IBV_PORT_ACTIVE ? 0 : -ENETDOWN;
}

static bool is_on_allowed_device(union ip_address address)
{
	struct rdma_cm_id *id;
	if (ip_address_is_any(&address) || ip_address_is_loopback(&address) ||
	    manager.create_id(NULL, &id, NULL, RDMA_PS_TCP) != 0)
		return false;
	address.v4.sin_port = 0;
	bool is_on = manager.bind_addr(id, &address.any) == 0 && is_allowed(id);
	manager.destroy_id(id);
	return is_on;
}

union ip_address fabric_address_of_forced_device(const union ip_address *preferred)
{
	PRESERVE_THREAD_STATE;
	union ip_address found = { .v6 = { 0 } };
	struct ifaddrs *all;
	if (library_load() != 0)
		return found;
	if (is_on_allowed_device(*preferred))
		return *preferred;
	if (getifaddrs(&all) != 0)
		return found;
	for (const struct ifaddrs *one = all; one && !found.any.sa_family; one = one->ifa_next) {
		union ip_address address = ip_address_from(one->ifa_addr, sizeof address);
		if (address.any.sa_family == preferred->any.sa_family &&
		    !(address.any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr)) &&
		    is_on_allowed_device(address))
			found = address;
	}
	freeifaddrs(all);
	return found;
}

void *device_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return NULL;
	sys(SYS_madvise, memory, size, MADV_DONTFORK);
	return memory;
}

bool device_pin_harms_children(const void *base, size_t size)
{
	return library_hides_pins_from_children() && ((uintptr_t)base | size) % (size_t)sysconf(_SC_PAGESIZE) != 0;
}

/* Halves the longer queue until the device agrees. max_qp_wr is only an upper bound: mlx5 counts it in blocks of 64
 * bytes, of which a send request takes several. */
static struct ibv_qp *create_with_queues_that_fit(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted)
{
	for (struct ibv_qp_cap *sizes = &wanted->cap;;) {
		struct ibv_qp_init_attr granted = *wanted;
		struct ibv_qp *queue_pair = verbs.create_qp(domain, &granted);
		uint32_t *longer = sizes->max_send_wr >= sizes->max_recv_wr ? &sizes->max_send_wr : &sizes->max_recv_wr;
		if (queue_pair)
			sizes->max_inline_data = granted.cap.max_inline_data;
		if (queue_pair || errno != EINVAL || *longer / 2 < DEVICE_QUEUE_MIN)
			return queue_pair;
		*longer /= 2;
	}
}

/* No verb tells how much a device takes inline, so ask for less until it agrees. */
struct ibv_qp *device_create_queue_pair(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted, uint32_t least_inline)
{
	for (size_t size = max_size(wanted->cap.max_inline_data, least_inline);;
	     size = max_size(size / 2, least_inline)) {
		struct ibv_qp_init_attr attempt = *wanted;
		attempt.cap.max_inline_data = (uint32_t)size;
		struct ibv_qp *queue_pair = create_with_queues_that_fit(domain, &attempt);
		if (queue_pair)
			wanted->cap = attempt.cap;
		if (queue_pair || size == least_inline)
			return queue_pair;
	}
}

int device_pin_error(void)
{
	int error = library_error();
	struct rlimit limit;
	bool is_limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
	return is_limited && (error == -ENOMEM || error == -EPERM) ? -EDQUOT : error;
}

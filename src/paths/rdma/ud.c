#include "paths/rdma/ud.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/spin.h"
#include "paths/rdma/manager.h"
#include "paths/rdma/posting.h"

enum { ROUTING_HEADER = 40, SLOT = ROUTING_HEADER + UD_PACKET_MAX, QUEUE_MIN = 16, SIGNAL_SHARE = 4 };
enum { RESOLVE_MS = 2000 };
/* A full send queue empties at the link's speed, so a sender waits this long for it rather than change path. */
#define ROOM_TIMEOUT (20 * MILLISECOND)
#define DRAIN_TIMEOUT (200 * MILLISECOND)

struct ud_port {
	union ip_address source; /* with port 0 */
	struct device *device;
	uint8_t device_port;
	struct ibv_port_attr attributes;
	struct completions receive_completions;
	struct ibv_cq *send_completions;
	struct ibv_qp *queue_pair;
	char *slots; /* packet buffers: those for receiving, then those for sending */
	size_t slots_size;
	struct ibv_mr *region;
	uint32_t send_queue, receive_queue, inline_size, epoch;
	uint64_t sent, sent_done, drained;
};

struct ud_route {
	struct ud_port *port;
	struct ibv_ah *handle;
	uint32_t epoch, last_number;
	uint64_t last_sent;
	/* The service thread stores this after `handle`, paired with the load in ud_route_status. */
	atomic_int status;

	/* For resolving, under the control lock. The route's maker holds a lock that nests inside that one, so it
	 * leaves even the first step to a timer. */
	struct service_timer start;
	struct manager_client client;
	union ip_address destination;
	uint8_t type_of_service;
};

static int post_receive(struct ud_port *port, uint64_t slot)
{
	struct ibv_sge room = { (uintptr_t)port->slots + slot * SLOT, SLOT, port->region->lkey };
	struct ibv_recv_wr request = { .wr_id = slot, .sg_list = &room, .num_sge = 1 }, *refused;
	return -ibv_post_recv(port->queue_pair, &request, &refused);
}

static int make_ready(struct ud_port *port, struct rdma_cm_id *id)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_INIT };
	int mask;
	if (manager.init_qp_attr(id, &attributes, &mask) != 0)
		return library_error();
	int error = -verbs.modify_qp(port->queue_pair, &attributes, mask);
	if (!error)
		error = -verbs.modify_qp(port->queue_pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR },
		                         IBV_QP_STATE);
	if (!error)
		error = -verbs.modify_qp(port->queue_pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
		                         IBV_QP_STATE | IBV_QP_SQ_PSN);
	for (uint32_t slot = 0; slot < port->receive_queue && !error; slot++)
		error = post_receive(port, slot);
	return error;
}

static int create_resources(struct ud_port *port)
{
	struct device *device = port->device;
	port->send_queue = (uint32_t)min_size(max_size(port->send_queue, QUEUE_MIN), (size_t)device->limits.max_qp_wr);
	port->receive_queue =
		(uint32_t)min_size(max_size(port->receive_queue, QUEUE_MIN), (size_t)device->limits.max_qp_wr);
	port->slots_size = (size_t)(port->send_queue + port->receive_queue) * SLOT;
	if (!(port->slots = device_memory(port->slots_size)))
		return -ENOMEM;
	int error = completions_open(&port->receive_completions, device, port->receive_queue);
	if (error)
		return error;
	if (!(port->region = verbs.reg_mr(device->domain, port->slots, port->slots_size, IBV_ACCESS_LOCAL_WRITE)) ||
	    !(port->send_completions = verbs.create_cq(device->context, (int)port->send_queue, NULL, NULL, 0)))
		return device_pin_error();
	struct ibv_qp_init_attr wanted = { .send_cq = port->send_completions,
		                           .recv_cq = port->receive_completions.queue,
		                           .qp_type = IBV_QPT_UD,
		                           .cap = { port->send_queue, port->receive_queue, 1, 1, port->inline_size } };
	if (!(port->queue_pair = device_create_queue_pair(device->domain, &wanted, 0)))
		return device_pin_error();
	port->send_queue = wanted.cap.max_send_wr;
	port->receive_queue = wanted.cap.max_recv_wr;
	port->inline_size = wanted.cap.max_inline_data;
	return 0;
}

/* The id serves only to find the device and the queue pair's attributes. It is not kept, because after setuid or the
 * like the kernel would refuse to destroy it. */
static int open_on_device(struct ud_port *port)
{
	struct rdma_cm_id *id;
	if (manager.create_id(NULL, &id, NULL, RDMA_PS_UDP) != 0)
		return -EHOSTUNREACH;
	int error = manager.bind_addr(id, &port->source.any) == 0 ? device_hold(id, &port->device, &port->attributes)
	                                                          : -EHOSTUNREACH;
	if (!error && (error = create_resources(port)) == 0)
		error = make_ready(port, id);
	port->device_port = id->port_num;
	manager.destroy_id(id);
	return error;
}

int ud_open(union ip_address source, uint32_t send_queue, uint32_t receive_queue, uint32_t inline_size,
            struct ud_port **out)
{
	PRESERVE_THREAD_STATE;
	int error = fabric_probe();
	if (error || (error = library_load()) != 0)
		return error;
	struct ud_port *port = malloc(sizeof *port);
	if (!port)
		return -ENOMEM;
	source.v4.sin_port = 0;
	*port = (struct ud_port){ .source = source,
		                  .send_queue = send_queue,
		                  .receive_queue = receive_queue,
		                  .inline_size = inline_size,
		                  .epoch = process_epoch };
	error = open_on_device(port);
	if (error)
		ud_close(port);
	else
		*out = port;
	return error;
}

void ud_close(struct ud_port *port)
{
	PRESERVE_THREAD_STATE;
	if (port->epoch == process_epoch) {
		if (port->queue_pair)
			verbs.destroy_qp(port->queue_pair);
		if (port->send_completions)
			verbs.destroy_cq(port->send_completions);
		completions_close(&port->receive_completions);
		if (port->region)
			verbs.dereg_mr(port->region);
		if (port->slots)
			munmap(port->slots, port->slots_size);
		device_release(port->device);
	}
	free(port);
}

uint32_t ud_number(const struct ud_port *port)
{
	return port->queue_pair->qp_num;
}

/* RoCE lists an address once for each of its versions, the newer last. */
static uint8_t index_of_gid(const struct ud_port *port, const union ibv_gid *wanted)
{
	uint8_t found = 0;
	union ibv_gid gid;
	for (int i = 0; i < port->attributes.gid_tbl_len && i <= UINT8_MAX; i++)
		if (verbs.query_gid(port->device->context, port->device_port, i, &gid) == 0 &&
		    memcmp(&gid, wanted, sizeof gid) == 0)
			found = (uint8_t)i;
	return found;
}

static struct ibv_ah *create_handle(const struct ud_port *port, const struct ibv_sa_path_rec *path)
{
	struct ibv_ah_attr ah_attr = {
		.dlid = be16toh(path->dlid),
		.sl = path->sl,
		.src_path_bits = (uint8_t)(be16toh(path->slid) & ((1U << port->attributes.lmc) - 1)),
		.static_rate = path->rate,
		.is_global = path->hop_limit > 1 || port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET,
		.port_num = port->device_port,
	};
	if (ah_attr.is_global)
		ah_attr.grh = (struct ibv_global_route){ path->dgid, be32toh(path->flow_label),
			                                 index_of_gid(port, &path->sgid), path->hop_limit,
			                                 path->traffic_class };
	return verbs.create_ah(port->device->domain, &ah_attr);
}

static void finish_resolving(struct ud_route *route)
{
	char peer[ADDRESS_TEXT_MAX];
	manager_close_id(&route->client);
	address_text(&route->destination.any, peer);
	if (route->handle)
		log_line(LOG_INFO, "datagrams to %s path=rdma (both ends have a device)", peer);
	else
		log_line(LOG_INFO, "datagrams to %s stay on UDP, since RDMA has no route there", peer);
	route->status = route->handle ? 0 : -EHOSTUNREACH;
}

static void take_event(struct manager_client *client, const struct manager_event *event)
{
	struct ud_route *route = container_of(client, struct ud_route, client);
	if (event->type == RDMA_CM_EVENT_ADDR_RESOLVED && manager.resolve_route(client->id, RESOLVE_MS) == 0)
		return;
	/* Creating a handle needs the neighbour's link-layer address, which the kernel has cached at this moment. */
	if (event->type == RDMA_CM_EVENT_ROUTE_RESOLVED && client->id->route.path_rec)
		route->handle = create_handle(route->port, client->id->route.path_rec);
	finish_resolving(route);
}

static void start_resolving(struct service_timer *timer)
{
	struct ud_route *route = container_of(timer, struct ud_route, start);
	if (manager_open_id(&route->client) != 0 ||
	    (route->type_of_service &&
	     manager.set_option(route->client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &route->type_of_service,
	                        sizeof route->type_of_service) != 0) ||
	    manager.resolve_addr(route->client.id, &route->port->source.any, &route->destination.any, RESOLVE_MS) != 0)
		finish_resolving(route);
}

int ud_find_route(struct ud_port *port, union ip_address destination, uint8_t type_of_service, struct ud_route **out)
{
	PRESERVE_THREAD_STATE;
	struct ud_route *route = malloc(sizeof *route);
	if (!route)
		return -ENOMEM;
	*route = (struct ud_route){ .port = port,
		                    .epoch = process_epoch,
		                    .status = -EINPROGRESS,
		                    .start.expired = start_resolving,
		                    .client = { .take = take_event, .is_for_datagrams = true },
		                    .destination = destination,
		                    .type_of_service = type_of_service };
	int error = service_timer_start(&route->start, 0);
	if (error)
		free(route);
	else
		*out = route;
	return error;
}

int ud_route_status(const struct ud_route *route)
{
	return route->status;
}

static bool await_send_completions(struct ud_port *port, uint32_t may_remain, uint64_t timeout)
{
	uint64_t deadline = 0;
	for (unsigned round = 0; port->sent - port->sent_done > may_remain; round++) {
		struct ibv_wc completion;
		int count = ibv_poll_cq(port->send_completions, 1, &completion);
		if (count > 0 && completion.status == IBV_WC_SUCCESS)
			port->sent_done = completion.wr_id;
		else if (count != 0 || time_until(deadline = deadline ? deadline : deadline_after(timeout)) == 0)
			return false;
		else
			spin_back_off(round);
	}
	return true;
}

static bool make_room(struct ud_port *port)
{
	return await_send_completions(port, port->send_queue - 1, ROOM_TIMEOUT);
}

static bool post_send(struct ud_route *route, uint32_t number, struct ibv_sge bytes, unsigned flags)
{
	struct ud_port *port = route->port;
	struct ibv_send_wr request = {
		.wr_id = port->sent + 1,
		.sg_list = &bytes,
		.num_sge = bytes.length > 0,
		.opcode = IBV_WR_SEND,
		.send_flags =
			flags | ((port->sent + 1) % (port->send_queue / SIGNAL_SHARE) == 0 ? IBV_SEND_SIGNALED : 0U),
		.wr.ud = { route->handle, number, RDMA_UDP_QKEY },
	};
	if (post_requests(port->queue_pair, &request) != 0)
		return false;
	route->last_number = number;
	route->last_sent = ++port->sent;
	return true;
}

/* Waits for a route's packets to leave. The device needs the address handle until then, and only a completion shows
 * that they have left. So this sends a signalled empty packet, which any receiver drops. */
static void drain(struct ud_route *route)
{
	struct ud_port *port = route->port;
	if (route->last_sent <= port->sent_done || route->last_sent <= port->drained)
		return;
	if (make_room(port) && post_send(route, route->last_number, (struct ibv_sge){ 0 }, IBV_SEND_SIGNALED))
		await_send_completions(port, 0, DRAIN_TIMEOUT);
	port->drained = port->sent;
}

void ud_forget_route(struct ud_route *route)
{
	PRESERVE_THREAD_STATE;
	if (route->epoch == process_epoch) {
		service_timer_stop(&route->start);
		manager_close_id(&route->client);
		drain(route);
		if (route->handle)
			verbs.destroy_ah(route->handle);
	}
	free(route);
}

bool ud_send(struct ud_port *port, struct ud_route *route, uint32_t number, const void *head, size_t head_size,
             struct iov_cursor from)
{
	enum { SMALLEST_MTU = 128 }; /* shifted left by an enum ibv_mtu, in which IBV_MTU_256 is 1 */
	PRESERVE_THREAD_STATE;
	size_t size = head_size + from.left;
	if (size > min_size(UD_PACKET_MAX, (size_t)SMALLEST_MTU << port->attributes.active_mtu) || !make_room(port))
		return false;
	char *slot = port->slots + (port->receive_queue + port->sent % port->send_queue) * SLOT;
	memcpy(slot, head, head_size);
	iov_gather(&from, slot + head_size, from.left);
	return post_send(route, number, (struct ibv_sge){ (uintptr_t)slot, (uint32_t)size, port->region->lkey },
	                 size <= port->inline_size ? IBV_SEND_INLINE : 0U);
}

size_t ud_receive(struct ud_port *port, char packet[UD_PACKET_MAX])
{
	struct ibv_wc completion;
	size_t size = 0;
	while (size == 0 && completions_poll(&port->receive_completions, &completion, 1) > 0 &&
	       completion.status == IBV_WC_SUCCESS) {
		PRESERVE_THREAD_STATE;
		size = min_size(max_size(completion.byte_len, ROUTING_HEADER), SLOT) - ROUTING_HEADER;
		memcpy(packet, port->slots + completion.wr_id * SLOT + ROUTING_HEADER, size);
		post_receive(port, completion.wr_id);
	}
	return size;
}

int ud_descriptor(const struct ud_port *port)
{
	return port->receive_completions.channel->fd;
}

bool ud_arm(struct ud_port *port)
{
	bool took_event = completions_take_event(&port->receive_completions);
	completions_arm(&port->receive_completions);
	return took_event;
}

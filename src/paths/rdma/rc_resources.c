/* Creating and freeing a link's buffers, completion queue and queue pair, sized by the terms and the device's
 * limits. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "paths/rdma/rc_link.h"

enum { QUEUE_MIN = 16, QUEUE_MAX = 65534, BUFFER_MIN = 4 * KIB, BUFFER_MAX = 512 * MIB };

static const struct link_ops stream_ops = {
	.write = rc_write,
	.read = rc_read,
	.shutdown = rc_shutdown,
	.map = rc_map,
	.unmap = rc_unmap,
	.write_mapped = rc_write_mapped,
	.keep_alive = rc_keep_alive,
	.ready = rc_ready,
	.arm = rc_arm,
	.sleep = rc_sleep,
	.arrivals = rc_arrivals,
	.close = rc_close,
};

static const struct link_ops record_ops = {
	.shutdown = rc_shutdown,
	.reserve = rc_reserve,
	.commit = rc_commit,
	.flush = rc_flush,
	.deliver = rc_deliver,
	.grant = rc_grant,
	.revoke = rc_revoke,
	.attach = rc_attach,
	.detach = rc_detach,
	.access = rc_access,
	.access_is_done = rc_access_is_done,
	.ready = rc_ready,
	.arm = rc_arm,
	.close = rc_close,
};

struct rc_link *rc_new(const struct rc_terms *terms)
{
	struct rc_link *rc = calloc(1, sizeof *rc);
	if (!rc)
		return NULL;
	rc->link = (struct link){ .ops = terms->lanes == LANE_BYTES ? &stream_ops : &record_ops,
		                  .status = &rc->status,
		                  .path = PATH_RDMA,
		                  .lanes = terms->lanes,
		                  .facts = &rc->facts,
		                  .fd = -1,
		                  .changed = rc_ignore_change };
	rc->epoch = process_epoch;
	rc->terms = *terms;
	shared_lock_init_private(&rc->lock);
	list_init(&rc->in_process);
	list_init(&rc->pins);
	return rc;
}

static uint32_t clamp(size_t value, size_t least, size_t most)
{
	return (uint32_t)min_size(max_size(value, least), most);
}

static void choose_sizes(struct rc_link *rc, const struct ibv_port_attr *port)
{
	const struct ibv_device_attr *limits = &rc->device->limits;
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t queue_max = min_size(min_size((size_t)limits->max_qp_wr, (size_t)limits->max_cqe / 2), QUEUE_MAX);
	rc->is_iwarp = rc->device->is_iwarp;
	rc->facts.send_queue = clamp(rc->terms.send_queue, QUEUE_MIN, queue_max);
	rc->facts.receive_queue = rc->receiver.queue_size =
		clamp(rc->terms.receive_queue, QUEUE_MIN, queue_max - SPARE_RECEIVES);
	rc->sender.queue_size = clamp(rc->facts.send_queue << rc->is_iwarp, QUEUE_MIN, queue_max);
	rc->sender.outbox_size = (uint32_t)round_up(clamp(rc->terms.send_buffer, BUFFER_MIN, BUFFER_MAX), page);
	rc->receiver.ring_size =
		(uint32_t)round_up(clamp(rc->terms.receive_buffer, BUFFER_MIN, BUFFER_MAX), CACHE_LINE);
	rc->sender.access_max = clamp(port->max_msg_sz, BUFFER_MIN, (size_t)1024 * MIB);
	rc->peer_slots = slots_decoded(slots_encoded(rc->terms.map_slots));
}

/* Allocates and registers one block: the outbox, then the ring, then struct rc_page. */
static int pin_memory(struct rc_link *rc)
{
	struct rc_receiver *receiver = &rc->receiver;
	size_t words = rc->is_iwarp ? (receiver->queue_size + SPARE_RECEIVES) * sizeof(uint32_t) : 0;
	size_t exposed = receiver->ring_size + sizeof *rc->page + rc->peer_slots * sizeof(struct wire_mapping) + words;
	rc->memory_size = rc->sender.outbox_size + exposed;
	if (!(rc->memory = device_memory(rc->memory_size)) ||
	    (rc->peer_slots && !(rc->peer_mappings = calloc(rc->peer_slots, sizeof *rc->peer_mappings))))
		return -ENOMEM;
	rc->sender.outbox = rc->memory;
	receiver->ring = rc->memory + rc->sender.outbox_size;
	rc->page = (struct rc_page *)(void *)(receiver->ring + receiver->ring_size);
	receiver->words = (uint32_t *)(void *)(rc->page->mappings + rc->peer_slots);
	struct ibv_pd *domain = rc->domain = verbs.alloc_pd(rc->device->context);
	if (!domain)
		return library_error();
	if (!(rc->outbox_region =
	              verbs.reg_mr(domain, rc->sender.outbox, rc->sender.outbox_size, IBV_ACCESS_LOCAL_WRITE)) ||
	    !(rc->ring_region =
	              verbs.reg_mr(domain, receiver->ring, exposed, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)))
		return device_pin_error();
	return 0;
}

static int create_queue_pair(struct rc_link *rc)
{
	struct ibv_qp_init_attr wanted = {
		.send_cq = rc->completions.queue,
		.recv_cq = rc->completions.queue,
		.qp_type = IBV_QPT_RC,
		.cap = { rc->sender.queue_size, rc->receiver.queue_size + SPARE_RECEIVES, 1, 1, rc->terms.inline_size },
	};
	if (!(rc->queue_pair = device_create_queue_pair(rc->domain, &wanted, rc->is_iwarp ? sizeof(uint32_t) : 0)))
		return device_pin_error();
	if (wanted.cap.max_send_wr < rc->sender.queue_size)
		rc->facts.send_queue = wanted.cap.max_send_wr >> rc->is_iwarp;
	rc->sender.queue_size = wanted.cap.max_send_wr;
	rc->facts.receive_queue = rc->receiver.queue_size = wanted.cap.max_recv_wr - SPARE_RECEIVES;
	rc->facts.inline_size = wanted.cap.max_inline_data;
	return 0;
}

static int move_to(struct rc_link *rc, enum ibv_qp_state state, uint8_t depth)
{
	/* Older kernels set bits for RoCE that are not part of the interface. */
	enum { KERNEL_ONLY = 0xe00000 };
	/* Soft-RoCE takes a retry count of 7, which dialers ask for, to mean for ever, so it is lowered between shunt's
	 * own ends. Stock peers keep the 7: Soft-RoCE also spends retries on a peer that has no receive posted, as a
	 * stock peer may while its program is not reading. */
	enum { RETRIES_THAT_END = 6 };
	struct ibv_qp_attr attributes = { .qp_state = state };
	int mask;
	if (manager.init_qp_attr(rc->client.id, &attributes, &mask) != 0)
		return library_error();
	if (memcmp(rc->token, (const uint8_t[RC_TOKEN]){ 0 }, RC_TOKEN) != 0)
		attributes.retry_cnt = (uint8_t)min_size(attributes.retry_cnt, RETRIES_THAT_END);
	attributes.max_dest_rd_atomic = attributes.max_rd_atomic = depth;
	if (rc->terms.type_of_service && attributes.ah_attr.is_global) /* else the dialer's value stays */
		attributes.ah_attr.grh.traffic_class = rc->terms.type_of_service;
	return -verbs.modify_qp(rc->queue_pair, &attributes, mask & ~KERNEL_ONLY);
}

static struct ibv_path_data path_data_of(const struct ibv_sa_path_rec *path)
{
	enum { EXACTLY = 2 << 6, REVERSIBLE = 1 << 7, ONE_PATH = 1 };
	return (struct ibv_path_data){
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = { .dgid = path->dgid,
		          .sgid = path->sgid,
		          .dlid = path->dlid,
		          .slid = path->slid,
		          .flowlabel_hoplimit = htobe32(be32toh(path->flow_label) << 8 | path->hop_limit),
		          .tclass = path->traffic_class,
		          .reversible_numpath = path->reversible ? REVERSIBLE | ONE_PATH : ONE_PATH,
		          .pkey = path->pkey,
		          .qosclass_sl = htobe16(path->sl),
		          .mtu = path->mtu | EXACTLY,
		          .rate = path->rate | EXACTLY,
		          .packetlifetime = path->packet_life_time | EXACTLY },
	};
}

static void record_route(struct rc_link *rc)
{
	const struct rdma_route *route = &rc->client.id->route;
	size_t count = route->path_rec ? min_size((size_t)route->num_paths, COUNT_OF(rc->route)) : 0;
	for (size_t i = 0; i < count; i++)
		rc->route[i] = path_data_of(&route->path_rec[i]);
	rc->facts.route = rc->route;
	rc->facts.route_size = count * sizeof *rc->route;
	rc->facts.own = ip_address_from(&route->addr.src_addr, sizeof rc->facts.own);
	rc->facts.peer = ip_address_from(&route->addr.dst_addr, sizeof rc->facts.peer);
}

int rc_create_resources(struct rc_link *rc)
{
	struct ibv_port_attr port;
	int error = device_hold(rc->client.id, &rc->device, &port);
	if (error)
		return error;
	choose_sizes(rc, &port);
	record_route(rc);
	if ((error = pin_memory(rc)) != 0 ||
	    (error = completions_open(&rc->completions, rc->device,
	                              rc->sender.queue_size + rc->receiver.queue_size + SPARE_RECEIVES)) != 0 ||
	    (error = create_queue_pair(rc)) != 0 || (error = move_to(rc, IBV_QPS_INIT, 0)) != 0)
		return error;
	rc->link.source = (struct wait_source){ rc->completions.channel->fd, EPOLLIN };
	return rc_post_receives(rc);
}

int rc_make_ready(struct rc_link *rc, uint8_t responder_resources, uint8_t initiator_depth)
{
	int error = move_to(rc, IBV_QPS_INIT, 0); /* again, now that the access flags are known */
	if (!error)
		error = move_to(rc, IBV_QPS_RTR, responder_resources);
	rc->can_read = initiator_depth > 0;
	return error ? error : move_to(rc, IBV_QPS_RTS, initiator_depth);
}

static struct wire_entry half_of_ring(const struct rc_link *rc, unsigned which)
{
	uint32_t half = rc->receiver.ring_size / 2;
	return (struct wire_entry){ (uintptr_t)rc->receiver.ring + (size_t)which * half, rc->ring_region->rkey, half };
}

struct wire_conn_data rc_conn_data(const struct rc_link *rc)
{
	struct wire_conn_data conn_data = {
		.version = WIRE_VERSION,
		.flags = WIRE_HAS_MAPPINGS,
		.credits = htobe16((uint16_t)rc->receiver.queue_size),
		.map_slots = slots_encoded(rc->peer_slots),
		.target_list = entry_swapped(
			(struct wire_entry){ (uintptr_t)rc->page->target_list, rc->ring_region->rkey, TARGET_ENTRIES }),
		.first_half = entry_swapped(half_of_ring(rc, 0)),
	};
	memcpy(conn_data.token, rc->token, sizeof conn_data.token);
	return conn_data;
}

int rc_take_conn_data(struct rc_link *rc, const uint8_t private_data[PRIVATE_DATA_MAX])
{
	struct wire_conn_data conn_data;
	memcpy(&conn_data, private_data, sizeof conn_data);
	rc->sender.credit = rc->sender.peer_queue = be16toh(conn_data.credits);
	rc->sender.targets[0] = entry_swapped(conn_data.first_half);
	rc->sender.next_target_slot = rc->receiver.next_peer_slot = 1;
	rc->receiver.peer_list = entry_swapped(conn_data.target_list);
	rc->receiver.granted = rc->receiver.ring_size / 2;
	rc->swaps_bytes = conn_data.flags & WIRE_BIG_ENDIAN;
	rc->own_slots = conn_data.flags & WIRE_HAS_MAPPINGS ? slots_decoded(conn_data.map_slots) : 0;
	for (unsigned i = 0; i < COUNT_OF(rc->page->halves); i++)
		rc->page->halves[i] = rc->swaps_bytes ? entry_swapped(half_of_ring(rc, i)) : half_of_ring(rc, i);
	return conn_data.version == WIRE_VERSION && rc->sender.credit > 0 && rc->sender.targets[0].length > 0 &&
	                       rc->receiver.peer_list.length >= TARGET_ENTRIES
	               ? 0
	               : -EPROTO;
}

static void release_device(struct rc_link *rc)
{
	PRESERVE_THREAD_STATE;
	manager_close_id(&rc->client);
	if (rc->queue_pair)
		verbs.destroy_qp(rc->queue_pair);
	completions_close(&rc->completions);
	if (rc->ring_region)
		verbs.dereg_mr(rc->ring_region);
	if (rc->outbox_region)
		verbs.dereg_mr(rc->outbox_region);
	rc_unpin_all(rc);
	if (rc->domain)
		verbs.dealloc_pd(rc->domain);
	if (rc->memory)
		munmap(rc->memory, rc->memory_size);
	device_release(rc->device);
}

void rc_free(struct rc_link *rc)
{
	if (rc->epoch == process_epoch) {
		rc_remove_from_links(rc); /* first, since exit may start the timer */
		service_timer_stop(&rc->timer);
		service_unwatch(&rc->watch);
		release_device(rc);
	}
	free(rc->receiver.assembly);
	free(rc->own_mappings);
	free(rc->peer_mappings);
	free(rc);
}

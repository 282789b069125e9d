/* The crash campaign for the software device and its connection manager. A send counts as accepted once it has
 * completed, and all such must have arrived by the time of DISCONNECTED. */
#include "crashes/campaign/face.h"
#include "support/suite.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>

enum { MESSAGE_MAX = 96 * KIB, FOR_EVER = 7, RESOLVE_MS = 1000 };

struct contact {
	struct address address;
	uint64_t source, landing;
	uint32_t source_key, landing_key;
};

static uint8_t landing[STREAM_MAX];

static struct end {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *bound, *id;
	struct ibv_pd *domain;
	struct ibv_comp_channel *bell;
	struct ibv_cq *queue;
	struct ibv_mr *source, *landing;
	struct ibv_wc arrivals[STEPS_MAX];
	int arrival_count, arrivals_taken, sending;
	enum ibv_wc_status send_status;
	enum rdma_cm_event_type cm_event; /* the latest */
	bool has_cm_event, is_established, is_over;
} end;

static void make_nonblocking(int fd)
{
	assert_ok(fcntl(fd, F_SETFL, O_NONBLOCK));
}

static void open_end(struct role *role, bool listens)
{
	struct contact *contact = (struct contact *)role->contact;
	void *source = (void *)stream_of(role->part);
	end = (struct end){ .channel = rdma_create_event_channel() };
	assert_non_null(end.channel);
	make_nonblocking(end.channel->fd);
	contact->address = parse_address(test_host(), 0);
	assert_ok(rdma_create_id(end.channel, &end.bound, NULL, RDMA_PS_TCP));
	assert_ok(rdma_bind_addr(end.bound, &contact->address.any));
	contact->address = parse_address(test_host(), ntohs(rdma_get_src_port(end.bound)));
	assert_non_null(end.domain = ibv_alloc_pd(end.bound->verbs));
	assert_non_null(end.bell = ibv_create_comp_channel(end.bound->verbs));
	make_nonblocking(end.bell->fd);
	assert_non_null(end.queue = ibv_create_cq(end.bound->verbs, 2 * STEPS_MAX, NULL, end.bell, 0));
	assert_non_null(end.source = ibv_reg_mr(end.domain, source, STREAM_MAX, IBV_ACCESS_REMOTE_READ));
	assert_non_null(end.landing = ibv_reg_mr(end.domain, landing, STREAM_MAX,
	                                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	*contact = (struct contact){ contact->address, (uintptr_t)source, (uintptr_t)landing, end.source->rkey,
		                     end.landing->rkey };
	if (listens)
		assert_ok(rdma_listen(end.bound, 1));
}

static bool take_cm_events(void)
{
	struct rdma_cm_event *event;
	if (rdma_get_cm_event(end.channel, &event) != 0) {
		assert_int_equal(errno, EAGAIN);
		return false;
	}
	end.cm_event = event->event;
	end.has_cm_event = true;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		assert_null(end.id);
		end.id = event->id;
	} else if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
		end.is_established = true;
	} else if (event->event != RDMA_CM_EVENT_ADDR_RESOLVED && event->event != RDMA_CM_EVENT_ROUTE_RESOLVED) {
		end.is_over = true;
	}
	assert_ok(rdma_ack_cm_event(event));
	return true;
}

static bool take_completions(void)
{
	struct ibv_wc completion;
	bool found = false;
	for (; assert_ok(ibv_poll_cq(end.queue, 1, &completion)) > 0; found = true) {
		if (completion.wr_id) {
			assert_int_equal(end.sending--, 1);
			end.send_status = completion.status;
		} else if (completion.status == IBV_WC_SUCCESS) {
			end.arrivals[end.arrival_count++] = completion;
		}
	}
	return found;
}

static void make_progress(int timeout_ms)
{
	struct pollfd both[] = { { .fd = end.channel->fd, .events = POLLIN },
		                 { .fd = end.bell->fd, .events = POLLIN } };
	struct ibv_cq *queue;
	void *context;
	while (ibv_get_cq_event(end.bell, &queue, &context) == 0)
		ibv_ack_cq_events(queue, 1);
	assert_int_equal(ibv_req_notify_cq(end.queue, 0), 0);
	bool has_cm_event = take_cm_events();
	if (!take_completions() && !has_cm_event)
		poll(both, COUNT_OF(both), timeout_ms);
}

static void await_cm_event(enum rdma_cm_event_type expected)
{
	while (!end.has_cm_event)
		make_progress(-1);
	end.has_cm_event = false;
	assert_int_equal(end.cm_event, expected);
}

static struct ibv_sge piece_of(const struct ibv_mr *region, const struct step *step)
{
	return (struct ibv_sge){ (uintptr_t)region->addr + step->offset, (uint32_t)step->size, region->lkey };
}

/* The script says where each message belongs, so all the receives are posted at once. */
static void make_pair(const struct role *role)
{
	struct ibv_qp_init_attr wanted = { .send_cq = end.queue,
		                           .recv_cq = end.queue,
		                           .cap = { 1, STEPS_MAX, 1, 1, 0 },
		                           .qp_type = IBV_QPT_RC,
		                           .sq_sig_all = 1 };
	assert_ok(rdma_create_qp(end.id, end.domain, &wanted));
	for (const struct step *step = role->part->steps; step < role->part->steps + role->part->step_count; step++) {
		struct ibv_sge piece = piece_of(end.landing, step);
		struct ibv_recv_wr request = { .sg_list = &piece, .num_sge = 1 }, *refused;
		if (!step->is_send)
			assert_int_equal(ibv_post_recv(end.id->qp, &request, &refused), 0);
	}
}

static int establish(int (*call)(struct rdma_cm_id *, struct rdma_conn_param *))
{
	struct rdma_conn_param terms = {
		.responder_resources = 1, .initiator_depth = 1, .retry_count = FOR_EVER, .rnr_retry_count = FOR_EVER
	};
	if (call(end.id, &terms) != 0)
		return -errno;
	while (!end.is_established && !end.is_over)
		make_progress(-1);
	return end.is_established ? 0 : -ECONNREFUSED;
}

static int accept_peer(struct role *role)
{
	make_progress(SHORT_WHILE_MS);
	if (!end.id)
		return -EAGAIN;
	make_pair(role);
	return establish(rdma_accept);
}

static int connect_to_peer(struct role *role)
{
	struct address to = ((const struct contact *)role->peers_contact)->address;
	end.id = end.bound;
	end.bound = NULL;
	assert_ok(rdma_resolve_addr(end.id, NULL, &to.any, RESOLVE_MS));
	await_cm_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_ok(rdma_resolve_route(end.id, RESOLVE_MS));
	await_cm_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	make_pair(role);
	return establish(rdma_connect);
}

static long carry_out(struct ibv_send_wr *request, const struct step *step)
{
	struct ibv_send_wr *refused;
	request->wr_id = 1;
	request->imm_data = step->number;
	assert_int_equal(ibv_post_send(end.id->qp, request, &refused), 0);
	for (end.sending = 1; end.sending;)
		make_progress(-1);
	return end.send_status == IBV_WC_SUCCESS ? (long)step->size : -ECONNRESET;
}

static long send_one(struct role *role, const struct step *step)
{
	const struct contact *contact = role->peers_contact;
	struct ibv_sge piece = piece_of(end.source, step);
	struct ibv_send_wr request = {
		.sg_list = &piece,
		.num_sge = step->transfer_kind != BY_GET,
		.opcode = step->transfer_kind == BY_PUT ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM,
		.wr.rdma = { contact->landing + step->offset, contact->landing_key },
	};
	return carry_out(&request, step);
}

static long receive_one(struct role *role, const struct step *step, const void **bytes)
{
	const struct contact *contact = role->peers_contact;
	struct ibv_sge piece = piece_of(end.landing, step);
	struct ibv_send_wr get = { .sg_list = &piece,
		                   .num_sge = 1,
		                   .opcode = IBV_WR_RDMA_READ,
		                   .wr.rdma = { contact->source + step->offset, contact->source_key } };
	while (end.arrivals_taken == end.arrival_count && !end.is_over)
		make_progress(-1);
	if (end.arrivals_taken == end.arrival_count)
		return 0;
	const struct ibv_wc *arrival = &end.arrivals[end.arrivals_taken++];
	assert_int_equal(arrival->imm_data, step->number);
	assert_int_equal(arrival->byte_len, step->transfer_kind == BY_GET ? 0 : step->size);
	*bytes = landing + step->offset;
	return step->transfer_kind == BY_GET ? carry_out(&get, step) : (long)step->size;
}

static bool is_on_path(struct role *role, size_t received)
{
	(void)role;
	(void)received;
	return (ring_mappings() > 0) == on_path("shm");
}

static int close_end(struct role *role)
{
	(void)role;
	if (end.is_established)
		assert_ok(rdma_disconnect(end.id));
	if (end.id) {
		rdma_destroy_qp(end.id);
		assert_ok(rdma_destroy_id(end.id));
	}
	assert_int_equal(ibv_dereg_mr(end.source), 0);
	assert_int_equal(ibv_dereg_mr(end.landing), 0);
	assert_int_equal(ibv_destroy_cq(end.queue), 0);
	assert_int_equal(ibv_destroy_comp_channel(end.bell), 0);
	assert_int_equal(ibv_dealloc_pd(end.domain), 0);
	if (end.bound)
		assert_ok(rdma_destroy_id(end.bound));
	rdma_destroy_event_channel(end.channel);
	return 0;
}

int main(int argc, char **argv)
{
	const struct face face = {
		.name = "verbs",
		.quick_rounds = 40,
		.full_rounds = 600,
		.message_max = MESSAGE_MAX,
		.last_disturbance = REPLACED,
		.may_strand_a_file = on_path("shm"),
		/* The connection manager keeps the device open, and the device a connection to each peer process. */
		.keeps = { .sockets = 1, .other_descriptors = 3 },
		.keeps_for_peer = { .sockets = 1, .shared_mappings = 2 },
		.open = open_end,
		.accept = accept_peer,
		.connect = connect_to_peer,
		.send = send_one,
		.receive = receive_one,
		.is_on_path = is_on_path,
		.close = close_end,
	};
	return run_campaign(&face, argc, argv);
}

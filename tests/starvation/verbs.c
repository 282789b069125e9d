/* The starvation scenario for the software device and its connection manager: a write, a read and a send on one
 * reliable queue pair. */
#include "starvation/harness/allocator.h"
#include "starvation/harness/scenario.h"
#include "starvation/harness/spare_events.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <string.h>

enum { SIZE = 16 * KIB, DEPTH = 4, RESOLVE_MS = 2000 };
enum { RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

struct window {
	uint64_t address, key;
};

static struct objects {
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener, *id;
	struct ibv_pd *domain;
	struct ibv_comp_channel *completions;
	struct ibv_cq *queue;
	struct ibv_mr *region;
} made;
static struct window remote;
static uint8_t memory[2 * SIZE];

static void tear_down(void)
{
	if (made.id && made.id->qp) {
		rdma_disconnect(made.id); /* which fails if it never connected */
		rdma_destroy_qp(made.id);
	}
	assert_false(made.region && ibv_dereg_mr(made.region));
	assert_false(made.queue && ibv_destroy_cq(made.queue));
	assert_false(made.completions && ibv_destroy_comp_channel(made.completions));
	assert_false(made.domain && ibv_dealloc_pd(made.domain));
	assert_false(made.id && rdma_destroy_id(made.id));
	assert_false(made.listener && rdma_destroy_id(made.listener));
	if (made.events)
		rdma_destroy_event_channel(made.events);
	made = (struct objects){ 0 };
	memset(memory, 0, sizeof memory);
}

static struct sockaddr_in server_address(void)
{
	return (struct sockaddr_in){ AF_INET, htons(fresh_port()), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static bool await_unless_peer_gives_up(int fd)
{
	while (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, SLICE_MS) == 0)
		if (peer_gave_up())
			return false;
	return true;
}

static bool expect_event(enum rdma_cm_event_type wanted)
{
	struct rdma_cm_event *event;
	if (!works(rdma_get_cm_event(made.events, &event)))
		return false;
	enum rdma_cm_event_type type = event->event;
	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		made.id = event->id;
	if (type == RDMA_CM_EVENT_ESTABLISHED && event->param.conn.private_data_len >= sizeof remote)
		memcpy(&remote, event->param.conn.private_data, sizeof remote);
	assert_ok(rdma_ack_cm_event(event));
	return type == wanted || check_outcome(ECONNRESET, rdma_event_str(type));
}

/* Queries the second GID, the loopback address, since the first needs no resources to look up. */
static void expect_addresses(struct ibv_context *device)
{
	union ibv_gid gid;
	if (has_everything())
		assert_int_equal(ibv_query_gid(device, 1, 1, &gid), 0);
}

static bool make_queue_pair(void)
{
	struct ibv_context *device = made.id->verbs;
	if (!is_made(made.domain = ibv_alloc_pd(device)) ||
	    !is_made(made.completions = ibv_create_comp_channel(device)) ||
	    !is_made(made.queue = ibv_create_cq(device, 2 * DEPTH, NULL, made.completions, 0)) ||
	    !is_made(made.region = ibv_reg_mr(made.domain, memory, sizeof memory, RIGHTS)))
		return false;
	expect_addresses(device);
	struct ibv_qp_init_attr shape = {
		.send_cq = made.queue, .recv_cq = made.queue, .cap = { DEPTH, DEPTH, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	return works(rdma_create_qp(made.id, made.domain, &shape));
}

static bool expect_completion(bool is_guaranteed)
{
	struct ibv_wc completion;
	for (;;) {
		struct ibv_cq *queue;
		void *context;
		if (!gives_zero(ibv_req_notify_cq(made.queue, 0)))
			return false;
		if (assert_ok(ibv_poll_cq(made.queue, 1, &completion)) == 1)
			break;
		if ((!is_guaranteed && !await_unless_peer_gives_up(made.completions->fd)) ||
		    !works(ibv_get_cq_event(made.completions, &queue, &context)))
			return false;
		ibv_ack_cq_events(queue, 1);
	}
	return completion.status == IBV_WC_SUCCESS || check_outcome(ECONNRESET, ibv_wc_status_str(completion.status));
}

static struct ibv_sge piece_at(size_t offset, uint32_t size)
{
	return (struct ibv_sge){ (uintptr_t)memory + offset, size, made.region->lkey };
}

static bool perform(enum ibv_wr_opcode opcode, struct ibv_sge piece)
{
	struct ibv_send_wr *bad,
		request = { .sg_list = &piece, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED };
	request.wr.rdma.remote_addr = remote.address;
	request.wr.rdma.rkey = (uint32_t)remote.key;
	return gives_zero(ibv_post_send(made.id->qp, &request, &bad)) && expect_completion(true);
}

static struct rdma_conn_param terms(const struct window *window)
{
	return (struct rdma_conn_param){ .private_data = window,
		                         .private_data_len = window ? sizeof *window : 0,
		                         .responder_resources = 1,
		                         .initiator_depth = 1,
		                         .retry_count = 1,
		                         .rnr_retry_count = 7 };
}

static bool accept_client(void)
{
	struct ibv_sge piece = piece_at(SIZE, PING_SIZE);
	struct ibv_recv_wr *bad, request = { .sg_list = &piece, .num_sge = 1 };
	struct window window = { (uintptr_t)memory, made.region->rkey };
	struct rdma_conn_param offer = terms(&window);
	if (!gives_zero(ibv_post_recv(made.id->qp, &request, &bad)))
		return false;
	/* As with a real device, a request that has been withdrawn gives EINVAL, and the next event says why. */
	int result = rdma_accept(made.id, &offer);
	return ((result < 0 && errno == EINVAL) || works(result)) && expect_event(RDMA_CM_EVENT_ESTABLISHED);
}

static bool run_server(void)
{
	struct sockaddr_in address = server_address();
	if (!is_made(made.events = rdma_create_event_channel()) ||
	    !works(rdma_create_id(made.events, &made.listener, NULL, RDMA_PS_TCP)) ||
	    !works(rdma_bind_addr(made.listener, (struct sockaddr *)&address)) || !works(rdma_listen(made.listener, 1)))
		return false;
	announce_listening("");
	if (!await_unless_peer_gives_up(made.events->fd) || !expect_event(RDMA_CM_EVENT_CONNECT_REQUEST) ||
	    !make_queue_pair() || !accept_client() || !expect_completion(false))
		return false;
	check_pattern(memory, 0, SIZE);
	check_pattern(memory + SIZE, 0, PING_SIZE);
	return finish_together();
}

static bool run_client(void)
{
	struct sockaddr_in address = server_address();
	struct rdma_conn_param request = terms(NULL);
	memcpy(memory, pattern_at(0), SIZE);
	if (!await_listening() || !is_made(made.events = rdma_create_event_channel()) ||
	    !works(rdma_create_id(made.events, &made.id, NULL, RDMA_PS_TCP)) ||
	    !works(rdma_resolve_addr(made.id, NULL, (struct sockaddr *)&address, RESOLVE_MS)) ||
	    !expect_event(RDMA_CM_EVENT_ADDR_RESOLVED) || !works(rdma_resolve_route(made.id, RESOLVE_MS)) ||
	    !expect_event(RDMA_CM_EVENT_ROUTE_RESOLVED) || !make_queue_pair() ||
	    !works(rdma_connect(made.id, &request)) || !expect_event(RDMA_CM_EVENT_ESTABLISHED) ||
	    !perform(IBV_WR_RDMA_WRITE, piece_at(0, SIZE)) || !perform(IBV_WR_RDMA_READ, piece_at(SIZE, SIZE)) ||
	    !perform(IBV_WR_SEND, piece_at(0, PING_SIZE)))
		return false;
	check_pattern(memory + SIZE, 0, SIZE);
	return finish_together();
}

static void verbs_survive_every_shortage(void)
{
	ignore_blocks_of(spare_event_size());
	starve(&(struct scenario){ { run_server, run_client }, tear_down });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(verbs_survive_every_shortage) };
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

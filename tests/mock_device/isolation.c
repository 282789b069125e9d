/* A peer reaches only the memory that was exposed to it, even with the right address and key. The peer here speaks the
 * rsockets handshake on plain verbs, to a listener of the test's own process. */
#include "endpoint/harness/suite.h"

#include <endian.h>
#include <string.h>

#include "mock_device/protocol.h"

#undef ibv_reg_mr

enum { QUEUE = 16, SIZE = 4096, MARK = 0x5a };

struct conn_data {
	uint8_t version, flags;
	uint16_t credits;
	uint8_t zero[4];
	struct {
		uint64_t address;
		uint32_t key, length;
	} list, ring;
};

struct raw_peer {
	struct ibv_qp *pair;
	struct ibv_cq *completions;
	struct ibv_mr *region;
	uint64_t ring_address; /* of the ring that the listener gave this peer */
	uint32_t ring_key;
};

static struct rdma_cm_event *next_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	assert_ok(rdma_get_cm_event(id->channel, &event));
	assert_int_equal(event->event, type);
	return event;
}

static struct raw_peer connect_raw_peer(int listener)
{
	static uint8_t memory[SIZE];
	struct address address = local_address(listener);
	struct rdma_cm_id *id;
	assert_ok(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP));
	assert_ok(rdma_resolve_addr(id, NULL, &address.any, wait_limit_ms()));
	rdma_ack_cm_event(next_event(id, RDMA_CM_EVENT_ADDR_RESOLVED));
	struct ibv_pd *domain = ibv_alloc_pd(id->verbs);
	struct raw_peer peer = {
		.completions = ibv_create_cq(id->verbs, 2 * QUEUE, NULL, NULL, 0),
		.region = ibv_reg_mr(domain, memory, SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
	};
	peer.pair = ibv_create_qp(domain, &(struct ibv_qp_init_attr){ .send_cq = peer.completions,
	                                                              .recv_cq = peer.completions,
	                                                              .cap = { QUEUE, QUEUE, 1, 1, 1 },
	                                                              .qp_type = IBV_QPT_RC });
	assert_non_null(peer.pair);
	assert_int_equal(ibv_modify_qp(peer.pair, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS }, IBV_QP_STATE), 0);
	struct ibv_recv_wr receive = { 0 }, *refused;
	for (int i = 0; i < QUEUE; i++)
		assert_int_equal(ibv_post_recv(peer.pair, &receive, &refused), 0);
	struct conn_data data = { .version = 1, .credits = htobe16(QUEUE) };
	data.list.address = data.ring.address = htobe64((uintptr_t)memory);
	data.list.key = data.ring.key = htobe32(peer.region->rkey);
	data.list.length = data.ring.length = htobe32(2);
	assert_ok(rdma_connect(id, &(struct rdma_conn_param){ &data, sizeof data, .qp_num = peer.pair->qp_num }));
	struct rdma_cm_event *reply = next_event(id, RDMA_CM_EVENT_CONNECT_RESPONSE);
	memcpy(&data, reply->param.conn.private_data, sizeof data);
	rdma_ack_cm_event(reply);
	assert_ok(rdma_establish(id));
	accept_from(listener);
	peer.ring_address = be64toh(data.ring.address);
	peer.ring_key = be32toh(data.ring.key);
	return peer;
}

static enum ibv_wc_status write_mark(struct raw_peer peer, uint64_t address, uint32_t key)
{
	struct ibv_send_wr *refused, request = {
		.sg_list = &(struct ibv_sge){ (uintptr_t) & (uint8_t){ MARK }, 1, 0 },
		.num_sge = 1,
		.wr_id = MARK,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
		.wr.rdma = { address, key },
	};
	struct ibv_wc completion = { 0 };
	assert_int_equal(ibv_post_send(peer.pair, &request, &refused), 0);
	eventually(completion.wr_id == MARK ||
	           (ibv_poll_cq(peer.completions, 1, &completion) == 1 && completion.wr_id == MARK));
	return completion.status;
}

static void a_peer_cannot_write_to_anothers_ring(void)
{
	int listener = new_listener();
	struct raw_peer owner = connect_raw_peer(listener), other = connect_raw_peer(listener);
	assert_int_equal(write_mark(other, owner.ring_address, owner.ring_key), IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(write_mark(owner, owner.ring_address, owner.ring_key), IBV_WC_SUCCESS);
}

/* The mock numbers keys and queue pairs from one counter, so this tries every key that exists. */
static void expect_out_of_reach(const uint8_t *memory)
{
	int listener = new_listener();
	for (uint32_t key = connect_raw_peer(listener).pair->qp_num; key > 0; key--)
		assert_int_equal(write_mark(connect_raw_peer(listener), (uintptr_t)memory, key), IBV_WC_REM_ACCESS_ERR);
	expect_filled(memory, 0, SIZE);
}

static void a_peer_cannot_write_to_anothers_mapping(void)
{
	static uint8_t memory[SIZE];
	map_at(open_mapped_pair(1).server, memory, SIZE, 0);
	expect_out_of_reach(memory);
}

static void get_by_device(struct end end, shunt_region *remote)
{
	struct shunt_access access = { .remote = shunt_handle_of(remote), .size = 1, .context = tag(0) };
	assert_gives(shunt_allocate(end.endpoint, 1, 0, &access.local), 0);
	assert_gives(shunt_get(end.connection, &access), 0);
	assert_int_equal(expect_done(end, 0, 0).way, SHUNT_WAY_DEVICE);
}

static void a_peer_cannot_write_to_a_region_granted_to_another(void)
{
	struct ends ends = open_ends(ORDERED);
	shunt_region *region;
	assert_gives(shunt_allocate(ends.server.endpoint, SIZE, ALL_RIGHTS, &region), 0);
	get_by_device(ends.client, region);
	expect_out_of_reach(shunt_address(region));
}

static void a_connection_gives_back_what_it_pinned(void)
{
	shunt_endpoint *server = open_endpoint();
	shunt_region *region;
	assert_gives(shunt_allocate(server, REGION_SIZE, ALL_RIGHTS, &region), 0);
	for (int round = 0; round < 3; round++) {
		struct ends ends = join_endpoints(open_endpoint(), server, ORDERED);
		get_by_device(ends.client, region);
		assert_true(mock_pinned_bytes() > REGION_SIZE);
		shunt_disconnect(ends.server.connection);
		shunt_close(ends.client.endpoint);
		eventually(mock_pinned_bytes() == 0);
	}
	assert_gives(shunt_deregister(region), 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_peer_cannot_write_to_anothers_ring),
		CASE(a_peer_cannot_write_to_anothers_mapping),
		CASE(a_peer_cannot_write_to_a_region_granted_to_another),
		CASE(a_connection_gives_back_what_it_pinned),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

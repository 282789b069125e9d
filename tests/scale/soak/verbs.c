/* The soak's queue pairs on the software device. */
#include "scale/soak/face.h"

#include <infiniband/verbs.h>
#include <string.h>

enum { FROM, TO, ENDS, PORT = 1 };

static struct ibv_pd *domain;
static uint16_t lid;
static struct slot {
	struct ibv_cq *completions;
	struct ibv_mr *region;
	struct ibv_qp *pairs[ENDS];
	uint8_t bytes[ENDS][PIECE];
} slots[SLOTS];

static void start(void)
{
	struct ibv_port_attr port;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	assert_string_equal(ibv_get_device_name(devices[0]), "shunt0");
	struct ibv_context *context = ibv_open_device(devices[0]);
	assert_int_equal(ibv_query_port(context, PORT, &port), 0);
	lid = port.lid;
	assert_non_null(domain = ibv_alloc_pd(context));
	ibv_free_device_list(devices);
}

static void connect_pair(struct ibv_qp *pair, uint32_t peer)
{
	const int steps[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] =
			IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attributes = { .port_num = PORT,
		                          .path_mtu = IBV_MTU_1024,
		                          .dest_qp_num = peer,
		                          .ah_attr = { .dlid = lid, .port_num = PORT } };
	for (attributes.qp_state = IBV_QPS_INIT; attributes.qp_state <= IBV_QPS_RTS; attributes.qp_state++)
		assert_int_equal(ibv_modify_qp(pair, &attributes, IBV_QP_STATE | steps[attributes.qp_state]), 0);
}

static void open_pairs(int index)
{
	struct slot *slot = &slots[index];
	if (index == LONG_LIVED)
		start();
	memset(slot->bytes, 0, sizeof slot->bytes);
	assert_non_null(slot->completions = ibv_create_cq(domain->context, ENDS, NULL, NULL, 0));
	assert_non_null(slot->region = ibv_reg_mr(domain, slot->bytes, sizeof slot->bytes, IBV_ACCESS_LOCAL_WRITE));
	struct ibv_qp_init_attr shape = { .send_cq = slot->completions,
		                          .recv_cq = slot->completions,
		                          .cap = { 1, 1, 1, 1, 0 },
		                          .qp_type = IBV_QPT_RC,
		                          .sq_sig_all = 1 };
	for (int end = 0; end < ENDS; end++)
		assert_non_null(slot->pairs[end] = ibv_create_qp(domain, &shape));
	connect_pair(slot->pairs[FROM], slot->pairs[TO]->qp_num);
	connect_pair(slot->pairs[TO], slot->pairs[FROM]->qp_num);
}

/* The first polls do not sleep, since the completion is usually there at once. */
static void await_success(struct ibv_cq *completions)
{
	enum { BUSY_POLLS = 100 };
	struct ibv_wc completion;
	int count = 0;
	for (int attempt = 0; attempt < BUSY_POLLS && count == 0; attempt++)
		count = ibv_poll_cq(completions, 1, &completion);
	eventually(count == 1 || ibv_poll_cq(completions, 1, &completion) == 1);
	assert_int_equal(completion.status, IBV_WC_SUCCESS);
}

static void pass_send(int index, size_t offset, size_t size)
{
	struct slot *slot = &slots[index];
	struct ibv_sge from = { (uintptr_t)slot->bytes[FROM], (uint32_t)size, slot->region->lkey }, to = from;
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 }, *refused_receive;
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND }, *refused_send;
	to.addr = (uintptr_t)slot->bytes[TO];
	memcpy(slot->bytes[FROM], pattern_at(offset), size);
	assert_int_equal(ibv_post_recv(slot->pairs[TO], &receive, &refused_receive), 0);
	assert_int_equal(ibv_post_send(slot->pairs[FROM], &send, &refused_send), 0);
	for (int end = 0; end < ENDS; end++)
		await_success(slot->completions);
	check_pattern(slot->bytes[TO], offset, size);
}

static void close_pairs(int index)
{
	struct slot *slot = &slots[index];
	for (int end = 0; end < ENDS; end++)
		assert_int_equal(ibv_destroy_qp(slot->pairs[end]), 0);
	assert_int_equal(ibv_dereg_mr(slot->region), 0);
	assert_int_equal(ibv_destroy_cq(slot->completions), 0);
}

const struct face queue_pairs = { "verbs", "shm", .open = open_pairs, .pass = pass_send, .close = close_pairs };

/* The accesses that a requester on the software device makes by itself, and their errors. */
#include "in_place/device.h"

enum { LONG = 64 * KIB, WORD = sizeof(uint64_t) };
enum { WRONG_LOCAL_KEY, DEREGISTERED_HERE, DEREGISTERED_THERE, BEYOND_THE_END, RIGHT_WITHDRAWN, PEER_KILLED };

static uint8_t far_bytes[MEMORY_SIZE];
static struct end *const end = &near[0];

static void start_direct(void)
{
	start_responder(1);
	make_direct(0, work_on(0, IBV_WR_RDMA_WRITE, SMALL));
}

static void start_mapped(void)
{
	skip_under_thread_sanitizer("its own thread keeps every page private");
	start_direct();
}

static uint64_t perform_atomic(enum ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap)
{
	struct work work = work_on(0, opcode, WORD);
	work.wr.wr.atomic.compare_add = compare_or_add;
	work.wr.wr.atomic.swap = swap;
	perform(end, work);
	return *(uint64_t *)end->bytes;
}

static void atomics_need_no_responder(void)
{
	start_mapped();
	stop_child(responder->pid);
	const uint64_t first = perform_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0);
	assert_int_equal(perform_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, first, 1), first + 5);
	assert_int_equal(perform_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, first + 5, 2), first + 5);
	read_far(0, far_bytes, WORD);
	assert_memory_equal(far_bytes, &(uint64_t){ 2 }, WORD);
}

static void scatter_lists_need_no_responder(int opcode)
{
	start_mapped();
	stop_child(responder->pid);
	struct work work = work_on(0, opcode, 1);
	work.wr.num_sge = 3;
	work.list[0] = entry_of(end, 5000, 1000);
	work.list[1] = entry_of(end, 0, 0);
	work.list[2] = entry_of(end, 1000, 333);
	perform(end, work);
	read_far(0, far_bytes, MEMORY_SIZE);
	assert_memory_equal(far_bytes, end->bytes + 5000, 1000);
	assert_memory_equal(far_bytes + 1000, end->bytes + 1000, 333);
	assert_true(is_untouched(end, 1333, 5000) && is_untouched(end, 6000, MEMORY_SIZE));
}

static int take_immediate(struct end *ends)
{
	receive(ends, SMALL, 0);
	const struct ibv_wc completion = expect_completion(ends, IBV_WC_SUCCESS);
	assert_int_equal(completion.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
	assert_int_equal(be32toh(completion.imm_data), IMMEDIATE);
	return (int)completion.byte_len;
}

static void a_long_write_with_immediate_data_lands_unaided(void)
{
	struct ibv_wc completion;
	start_direct();
	stop_child(responder->pid);
	memset(end->bytes, 7, LONG);
	post(end, work_on(0, IBV_WR_RDMA_WRITE_WITH_IMM, LONG));
	read_far(0, far_bytes, LONG);
	expect_filled(far_bytes, 7, LONG);
	continue_child(responder->pid);
	assert_false(await_completion(end, &completion, QUIET_MS)); /* for want of a receive */
	assert_int_equal(in_responder(take_immediate), LONG);
	expect_completion(end, IBV_WC_SUCCESS);
}

static int register_pieces(struct end *ends)
{
	static struct ibv_mr *pieces[KEYS_MAX];
	for (size_t i = 0; i < KEYS_MAX; i++) {
		assert_non_null(
			pieces[i] = ibv_reg_mr(ends->pd, ends->bytes + i * SIZE_OF_A_KEY, SIZE_OF_A_KEY, ALL_RIGHTS));
		responder->keys[i] = pieces[i]->rkey;
	}
	return 0;
}

static struct work write_to_piece(size_t i)
{
	struct work work = work_on(0, IBV_WR_RDMA_WRITE, SIZE_OF_A_KEY);
	work.wr.wr.rdma.remote_addr += i * SIZE_OF_A_KEY;
	work.wr.wr.rdma.rkey = responder->keys[i];
	return work;
}

static void hundreds_of_keys_stay_direct(void)
{
	start_direct();
	in_responder(register_pieces);
	for (size_t i = 0; i < KEYS_MAX; i++)
		make_direct(0, write_to_piece(i));
	stop_child(responder->pid);
	memset(end->bytes, 7, SIZE_OF_A_KEY);
	for (size_t i = 0; i < KEYS_MAX; i++)
		perform(end, write_to_piece(i));
	read_far(0, far_bytes, MEMORY_SIZE);
	expect_filled(far_bytes, 7, (size_t)KEYS_MAX * SIZE_OF_A_KEY);
}

static int deregister(struct end *ends)
{
	return ibv_dereg_mr(ends->mr);
}

static int withdraw_right(struct end *ends)
{
	return take_step(ends, (struct step){ .attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ,
	                                      .mask = IBV_QP_ACCESS_FLAGS });
}

static void a_wrong_access_fails_as_a_served_one_does(int fault)
{
	static const enum ibv_wc_status statuses[] = {
		[WRONG_LOCAL_KEY] = IBV_WC_LOC_PROT_ERR,      [DEREGISTERED_HERE] = IBV_WC_LOC_PROT_ERR,
		[DEREGISTERED_THERE] = IBV_WC_REM_ACCESS_ERR, [BEYOND_THE_END] = IBV_WC_REM_ACCESS_ERR,
		[RIGHT_WITHDRAWN] = IBV_WC_REM_INV_REQ_ERR,   [PEER_KILLED] = IBV_WC_RETRY_EXC_ERR,
	};
	start_direct();
	struct work work = work_on(0, IBV_WR_RDMA_WRITE, SMALL);
	memset(end->bytes, 7, SMALL);
	work.list[0].lkey += fault == WRONG_LOCAL_KEY;
	work.wr.wr.rdma.remote_addr += fault == BEYOND_THE_END ? MEMORY_SIZE - 1 : 0;
	if (fault == DEREGISTERED_HERE)
		assert_int_equal(deregister(end), 0);
	if (fault == DEREGISTERED_THERE || fault == RIGHT_WITHDRAWN)
		assert_int_equal(in_responder(fault == RIGHT_WITHDRAWN ? withdraw_right : deregister), 0);
	struct ibv_wc completion;
	if (fault == PEER_KILLED)
		kill_child(responder->pid);
	do { /* a death takes a moment to be known */
		post(end, work);
		assert_true(await_completion(end, &completion, wait_limit_ms()));
	} while (fault == PEER_KILLED && completion.status == IBV_WC_SUCCESS);
	assert_int_equal(completion.status, statuses[fault]);
	post(end, work);
	expect_completion(end, IBV_WC_WR_FLUSH_ERR);
	if (fault != PEER_KILLED) {
		read_far(0, far_bytes, MEMORY_SIZE);
		assert_true(far_bytes[0] != 7 && far_bytes[MEMORY_SIZE - 1] != 7);
	}
}

static void slots_are_freed_only_by_polling(void)
{
	start_direct();
	struct work work = work_on(0, IBV_WR_RDMA_WRITE, SMALL);
	for (int round = 0; round < 3; round++) {
		for (uint32_t i = 1; i <= end->granted.max_send_wr; i++) {
			work.wr.wr_id = i;
			work.wr.send_flags = i == end->granted.max_send_wr ? IBV_SEND_SIGNALED : 0;
			post(end, work);
		}
		assert_int_equal(try_post(end, work), ENOMEM);
		assert_int_equal(expect_completion(end, IBV_WC_SUCCESS).wr_id, end->granted.max_send_wr);
	}
}

static void an_armed_queue_gets_its_event(void)
{
	start_direct();
	assert_int_equal(ibv_req_notify_cq(end->cq, 0), 0);
	assert_false(is_readable(end->channel->fd, 0));
	post(end, work_on(0, IBV_WR_RDMA_WRITE, SMALL));
	assert_true(is_readable(end->channel->fd, wait_limit_ms()));
}

static int send_one(struct end *ends)
{
	post(ends, work_of(ends, ends, IBV_WR_SEND, SMALL, 0));
	return 0;
}

static void a_message_arrives_amid_accesses(void)
{
	struct ibv_wc completion = { .opcode = IBV_WC_RDMA_WRITE };
	start_direct();
	receive(end, SMALL, 0);
	responder->errand = send_one;
	while (completion.opcode != IBV_WC_RECV) {
		post(end, work_on(0, IBV_WR_RDMA_WRITE, SMALL));
		completion = expect_completion(end, IBV_WC_SUCCESS);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(atomics_need_no_responder),
		CASE_WITH(scatter_lists_need_no_responder, IBV_WR_RDMA_WRITE),
		CASE_WITH(scatter_lists_need_no_responder, IBV_WR_RDMA_READ),
		CASE(a_long_write_with_immediate_data_lands_unaided),
		CASE(hundreds_of_keys_stay_direct),
		CASE_WITH(a_wrong_access_fails_as_a_served_one_does, WRONG_LOCAL_KEY),
		CASE_WITH(a_wrong_access_fails_as_a_served_one_does, DEREGISTERED_HERE),
		CASE_WITH(a_wrong_access_fails_as_a_served_one_does, DEREGISTERED_THERE),
		CASE_WITH(a_wrong_access_fails_as_a_served_one_does, BEYOND_THE_END),
		CASE_WITH(a_wrong_access_fails_as_a_served_one_does, RIGHT_WITHDRAWN),
		CASE_WITH(a_wrong_access_fails_as_a_served_one_does, PEER_KILLED),
		CASE(slots_are_freed_only_by_polling),
		CASE(an_armed_queue_gets_its_event),
		CASE(a_message_arrives_amid_accesses),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

#include "in_place/device.h"

#include <stdlib.h>
#include <sys/uio.h>

enum { AT_ONCE_IN_A_ROW = 40 };

struct responder *responder;
struct end near[PAIRS_MAX];

void give_up(const char *what)
{
	fail_msg("%s is not so (%s)", what, strerror(errno));
	abort();
}

static _Noreturn void respond(int pairs, struct gate has_numbers, struct gate is_ready)
{
	static struct end ends[PAIRS_MAX];
	pass_gate(has_numbers);
	for (int i = 0; i < pairs; i++) {
		struct far_end *far = &responder->far[i];
		open_end(&ends[i], (struct shape){ 0 });
		advance(&ends[i], IBV_QPS_RTS, far->near_number);
		far->mr = *ends[i].mr;
		far->end = ends[i];
		far->end.mr = &far->mr;
	}
	open_gate(is_ready);
	for (;; sleep_ms(1))
		if (responder->errand) {
			responder->result = responder->errand(ends);
			responder->errand = NULL;
		}
}

void start_responder(int pairs)
{
	struct gate has_numbers = new_gate(), is_ready = new_gate();
	skip_without_cross_process_copies();
	allow_sibling_ptrace();
	assert_true(set_host_address("127.0.0.1"));
	responder = shared_memory(sizeof *responder);
	pid_t child = fork_child();
	if (child == 0)
		respond(pairs, has_numbers, is_ready);
	responder->pid = child;
	for (int i = 0; i < pairs; i++) {
		open_end(&near[i], (struct shape){ 0 });
		responder->far[i].near_number = near[i].number;
	}
	open_gate(has_numbers);
	pass_gate(is_ready);
	for (int i = 0; i < pairs; i++)
		advance(&near[i], IBV_QPS_RTS, responder->far[i].end.number);
}

int in_responder(int (*errand)(struct end *ends))
{
	responder->errand = errand;
	eventually(!responder->errand);
	return responder->result;
}

struct work work_on(int pair, enum ibv_wr_opcode opcode, uint32_t size)
{
	return work_of(&near[pair], &responder->far[pair].end, opcode, size, 0);
}

struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status)
{
	struct ibv_wc completion;
	assert_true(await_completion(end, &completion, wait_limit_ms()));
	assert_int_equal(completion.status, status);
	return completion;
}

void make_direct(int pair, struct work work)
{
	struct ibv_wc completion;
	for (int in_a_row = 0; in_a_row < AT_ONCE_IN_A_ROW;) {
		post(&near[pair], work);
		in_a_row = ibv_poll_cq(near[pair].cq, 1, &completion) == 1 ? in_a_row + 1 : 0;
		if (in_a_row == 0)
			completion = expect_completion(&near[pair], IBV_WC_SUCCESS);
		assert_int_equal(completion.status, IBV_WC_SUCCESS);
	}
}

void read_far(int pair, void *to, size_t size)
{
	assert_int_equal(process_vm_readv(responder->pid, &(struct iovec){ to, size }, 1,
	                                  &(struct iovec){ responder->far[pair].end.bytes, size }, 1, 0),
	                 size);
}

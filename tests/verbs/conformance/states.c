/* The queue pair's state machine. */
#include <stdio.h>

#include "ends.h"

/* Soft-RoCE refuses a step until then. */
static void await_drained(void)
{
	for (int waited = 0; waited < TIMEOUT_MS && attributes_of(a.qp).sq_draining; waited++)
		rest(1);
}

/* It is connected to itself. */
static void go_to(enum ibv_qp_state state)
{
	await_drained();
	NEED(set_state(&a, IBV_QPS_RESET) == 0);
	advance(&a, state > IBV_QPS_RTS ? IBV_QPS_RTS : state, a.number);
	NEED(state <= IBV_QPS_RTS || set_state(&a, state) == 0);
	await_drained();
}

static void try_every_step(int type)
{
	static const enum ibv_qp_state all[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR,
		                                 IBV_QPS_RTS,   IBV_QPS_SQD,  IBV_QPS_ERR };
	open_end(&a, (struct shape){ .type = type });
	for (size_t from = 0; from < COUNT_OF(all); from++) {
		say("%s->", state_name(all[from]));
		for (size_t to = 0; to < COUNT_OF(all); to++) {
			go_to(all[from]);
			if ((to == from + 1 ? take_step(&a, step_to(&a, all[to], a.number)) : set_state(&a, all[to])) ==
			    0)
				printf("%s,", state_name(all[to]));
		}
	}
}

/* Says which bits of the mask each step cannot do without, and which it takes besides. */
static void try_every_attribute(int type)
{
	enum { UNTRIED = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE };
	open_end(&a, (struct shape){ .type = type });
	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_RTS; to++) {
		unsigned needed = 0, optional = 0;
		for (int bit = 1; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
			struct step step = step_to(&a, to, a.number);
			if (bit & UNTRIED)
				continue;
			go_to(to - 1);
			step.mask ^= bit;
			int error = take_step(&a, step);
			needed |= error && !(step.mask & bit) ? (unsigned)bit : 0;
			optional |= !error && (step.mask & bit) ? (unsigned)bit : 0;
		}
		say("%s:needs=%#x,takes=%#x", state_name(to), needed, optional);
	}
}

#define TRY_VALUE(state, field, value)                                                                                 \
	do {                                                                                                           \
		struct step step = step_to(&a, state, a.number);                                                       \
		go_to((state)-1);                                                                                      \
		step.attributes.field = value;                                                                         \
		say_error(#field, take_step(&a, step));                                                                \
	} while (0)

static void try_wrong_values(int variant)
{
	(void)variant;
	open_end(&a, (struct shape){ 0 });
	TRY_VALUE(IBV_QPS_INIT, port_num, 9);
	TRY_VALUE(IBV_QPS_RTR, ah_attr.port_num, 9);
	TRY_VALUE(IBV_QPS_RTS, max_rd_atomic, 255);
	TRY_VALUE(IBV_QPS_RTS, timeout, 32);
	say_state(&a);
}

static void allow_too_many_reads(int variant)
{
	(void)variant;
	open_end(&a, (struct shape){ 0 });
	TRY_VALUE(IBV_QPS_RTR, max_dest_rd_atomic, 255);
}

static void read_back(int variant)
{
	(void)variant;
	open_both((struct shape){ .gives_up = true });
	struct ibv_qp_attr now = attributes_of(a.qp);
	say("mtu=%d rights=%#x reads=%u,%u rnr=%u,%u retry=%u,%u port=%u psn=%#x,%#x", now.path_mtu,
	    now.qp_access_flags, now.max_rd_atomic, now.max_dest_rd_atomic, now.min_rnr_timer, now.rnr_retry,
	    now.timeout, now.retry_cnt, now.port_num, now.sq_psn, now.rq_psn);
	say_whether("peer", now.dest_qp_num == b.number);
}

static void post_early(int is_receive)
{
	open_end(&a, (struct shape){ 0 });
	struct ibv_sge entry = entry_of(&a, 0, SMALL);
	for (enum ibv_qp_state state = IBV_QPS_RESET; state < IBV_QPS_RTS; state++) {
		go_to(state);
		say_error(state_name(state), is_receive ? try_receive(&a, &entry, 1, 1)
		                                        : try_post(&a, work_of(&a, &a, IBV_WR_SEND, SMALL, 1)));
	}
}

static void flush_receives(int type)
{
	open_both((struct shape){ .type = type });
	receive(&b, SMALL, 1);
	receive(&b, SMALL, 2);
	say_error("error", set_state(&b, IBV_QPS_ERR));
	say_completions(&b, 2);
	say_event(&b, QUIET_MS);
	say_state(&a);
}

static void flush_sends(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	for (int id = 0; id < 3; id++) {
		struct work work = work_of(&a, &b, IBV_WR_SEND, SMALL, id);
		work.wr.send_flags = id == 1 ? 0 : IBV_SEND_SIGNALED;
		post(&a, work);
	}
	say_error("error", set_state(&a, IBV_QPS_ERR));
	say_completions(&a, 3);
}

static void post_in_error(int is_receive)
{
	open_both((struct shape){ 0 });
	struct ibv_sge entry = entry_of(&a, 0, SMALL);
	set_state(&a, IBV_QPS_ERR);
	rest(QUIET_MS);
	say_error("post",
	          is_receive ? try_receive(&a, &entry, 1, 1) : try_post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1)));
	say_completions(&a, 1);
}

static void use_again(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	for (int id = 0; id < 20; id++)
		perform(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, id));
	receive(&b, SMALL, 1);
	NEED(set_state(&a, IBV_QPS_RESET) == 0 && set_state(&b, IBV_QPS_RESET) == 0);
	advance(&a, IBV_QPS_RTS, b.number);
	advance(&b, IBV_QPS_RTS, a.number);
	receive(&b, SMALL, 2);
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 3));
	say_completions(&a, 1);
	say_completions(&b, 1);
	say_strays(&b);
}

static void arrive_in_rtr(int says_event)
{
	open_end(&a, (struct shape){ 0 });
	open_end(&b, (struct shape){ 0 });
	advance(&a, IBV_QPS_RTS, b.number);
	advance(&b, IBV_QPS_INIT, a.number);
	receive(&b, SMALL, 2);
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	say_strays(&b);
	NEED(take_step(&b, step_to(&b, IBV_QPS_RTR, a.number)) == 0);
	say_completions(&a, 1);
	say_completions(&b, 1);
	if (says_event)
		say_event(&b, TIMEOUT_MS);
}

static void drain(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	say_error("drain", take_step(&a, (struct step){ { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 },
	                                                IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY }));
	say_event(&a, TIMEOUT_MS);
	post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1));
	say_strays(&a);
	say_error("resume", set_state(&a, IBV_QPS_RTS));
	post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 2));
	say_completions(&a, 2);
}

const struct conformance_case state_cases[] = {
	{ "state.steps.rc", try_every_step, IBV_QPT_RC, NULL },
	{ "state.steps.uc", try_every_step, IBV_QPT_UC, NULL },
	{ "state.steps.ud", try_every_step, IBV_QPT_UD, NULL },
	{ "state.attributes.rc", try_every_attribute, IBV_QPT_RC, NULL },
	{ "state.attributes.uc", try_every_attribute, IBV_QPT_UC, NULL },
	{ "state.attributes.ud", try_every_attribute, IBV_QPT_UD, NULL },
	{ "state.wrong-values", try_wrong_values, 0, NULL },
	{ "state.too-many-reads", allow_too_many_reads, 0,
	  "Soft-RoCE takes a max_dest_rd_atomic above its own limit." },
	{ "state.read-back", read_back, 0, NULL },
	{ "state.early-send", post_early, false, NULL },
	{ "state.early-receive", post_early, true, NULL },
	{ "state.flush-receives.rc", flush_receives, IBV_QPT_RC, NULL },
	{ "state.flush-receives.uc", flush_receives, IBV_QPT_UC, NULL },
	{ "state.flush-receives.ud", flush_receives, IBV_QPT_UD, NULL },
	{ "state.flush-sends", flush_sends, 0, NULL },
	{ "state.send-in-error", post_in_error, false, NULL },
	{ "state.receive-in-error", post_in_error, true, "Soft-RoCE does not flush a receive that is posted in ERR." },
	{ "state.reset-and-reuse", use_again, 0, NULL },
	{ "state.peer-is-late", arrive_in_rtr, false, NULL },
	{ "state.established-event", arrive_in_rtr, true, "Soft-RoCE never raises COMM_EST." },
	{ "state.drain", drain, 0, NULL },
	{ 0 },
};

/* Memory windows. `b` binds one to a part of its memory, and `a` writes through it. */
#include "ends.h"

enum { START = 4096, LENGTH = 4096, TYPE_2 = 0x100 };
enum fault { NONE, PAST_THE_END, NO_RIGHT, UNBOUND, FREED, INVALIDATED_BY_PEER, REGION_LACKS_RIGHT, PAST_THE_REGION };

static struct ibv_mr *region;
static struct ibv_mw *window;
static uint32_t key;

static void bind_window(uint64_t length, unsigned rights)
{
	const struct ibv_mw_bind_info info = { region, (uintptr_t)b.bytes + START, length, rights };
	if (window->type == IBV_MW_TYPE_1) {
		NEED(ibv_bind_mw(b.qp, window, &(struct ibv_mw_bind){ 1, IBV_SEND_SIGNALED, info }) == 0);
		key = window->rkey;
	} else {
		struct work work = work_of(&b, &a, IBV_WR_BIND_MW, 0, 1);
		work.wr.imm_data = 0;
		work.wr.bind_mw.mw = window;
		work.wr.bind_mw.rkey = key = ibv_inc_rkey(window->rkey);
		work.wr.bind_mw.bind_info = info;
		post(&b, work);
	}
	say_completions(&b, 1);
}

static void invalidate(struct end *from, enum ibv_wr_opcode opcode)
{
	struct work work = work_of(from, &b, opcode, 0, 2);
	work.wr.invalidate_rkey = key;
	post(from, work);
	say_completions(from, 1);
}

static void withdraw(enum fault fault)
{
	if (fault == FREED) {
		say_error("free", ibv_dealloc_mw(window));
		window = NULL;
	} else if (fault == INVALIDATED_BY_PEER) {
		receive(&b, SMALL, 3);
		invalidate(&a, IBV_WR_SEND_WITH_INV);
		const struct ibv_wc completion = say_completions(&b, 1);
		say_whether("names-key", (completion.wc_flags & IBV_WC_WITH_INV) && completion.invalidated_rkey == key);
	} else if (window->type == IBV_MW_TYPE_2) {
		invalidate(&b, IBV_WR_LOCAL_INV);
	} else {
		const uint32_t old = key;
		bind_window(0, 0);
		key = old;
	}
}

static struct work write_at(size_t offset)
{
	struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 4);
	work.wr.wr.rdma.remote_addr += offset;
	work.wr.wr.rdma.rkey = key;
	return work;
}

static void use_window(enum fault fault)
{
	enum { ENOUGH_TO_GO_DIRECT = 50 };
	const size_t offset = START + LENGTH - SMALL + (fault == PAST_THE_END);
	if (fault >= UNBOUND) {
		for (int i = 0; i < ENOUGH_TO_GO_DIRECT; i++)
			perform(&a, write_at(START));
		withdraw(fault);
	}
	post(&a, write_at(offset));
	say_completions(&a, 1);
	say_whether("written", !is_untouched(&b, offset, offset + SMALL));
	say_whether("no-more", is_untouched(&b, 0, START) && is_untouched(&b, START + LENGTH, MEMORY_SIZE));
}

static void try_window(int variant)
{
	const enum fault fault = variant & ~TYPE_2;
	open_both((struct shape){ 0 });
	NEED(region = ibv_reg_mr(b.pd, b.bytes, MEMORY_SIZE,
	                         IBV_ACCESS_LOCAL_WRITE | (fault == REGION_LACKS_RIGHT ? 0 : IBV_ACCESS_MW_BIND)));
	NEED(window = ibv_alloc_mw(b.pd, variant & TYPE_2 ? IBV_MW_TYPE_2 : IBV_MW_TYPE_1));
	bind_window(fault == PAST_THE_REGION ? MEMORY_SIZE : LENGTH,
	            fault == NO_RIGHT ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
	if (fault < REGION_LACKS_RIGHT)
		use_window(fault);
	NEED((!window || ibv_dealloc_mw(window) == 0) && ibv_dereg_mr(region) == 0);
}

const struct conformance_case window_cases[] = {
	{ "window.1.write", try_window, NONE, NULL },
	{ "window.1.range", try_window, PAST_THE_END, "Soft-RoCE checks only the range of the region." },
	{ "window.1.right", try_window, NO_RIGHT, NULL },
	{ "window.1.unbound", try_window, UNBOUND, NULL },
	{ "window.1.freed", try_window, FREED, NULL },
	{ "window.1.region-right", try_window, REGION_LACKS_RIGHT, "Soft-RoCE calls a bind that fails flushed." },
	{ "window.2.write", try_window, TYPE_2 | NONE, NULL },
	{ "window.2.range", try_window, TYPE_2 | PAST_THE_END, "Soft-RoCE checks only the range of the region." },
	{ "window.2.right", try_window, TYPE_2 | NO_RIGHT, NULL },
	{ "window.2.invalidated", try_window, TYPE_2 | UNBOUND, NULL },
	{ "window.2.invalidated-by-peer", try_window, TYPE_2 | INVALIDATED_BY_PEER,
	  "Soft-RoCE's completion does not name the key." },
	{ "window.2.freed", try_window, TYPE_2 | FREED, NULL },
	{ "window.2.region-range", try_window, TYPE_2 | PAST_THE_REGION, "Soft-RoCE calls a bind that fails flushed." },
	{ 0 },
};

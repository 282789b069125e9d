/* What connected queue pairs do when all is well. */
#include "ends.h"

/* A variant is an opcode and these. */
enum { OPCODE = 0xf, UC = 1 << 4, EMPTY = 1 << 5, LARGE = 1 << 6, INLINE = 1 << 7, EXTENDED = 1 << 8 };

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode != IBV_WR_RDMA_WRITE && opcode < IBV_WR_RDMA_READ;
}

static void add_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, wr->imm_data);
	else if (wr->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
	else if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add);
	else
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add,
		                      wr->wr.atomic.swap);
}

static void submit(struct work work)
{
	if (!a.shape.is_extended) {
		post(&a, work);
		return;
	}
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
	ibv_wr_start(qp);
	add_operation(qp, &work.wr);
	if (work.wr.send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, (void *)work.list->addr, work.list->length);
	else
		ibv_wr_set_sge(qp, work.list->lkey, work.list->addr, work.list->length);
	say_error("complete", ibv_wr_complete(qp));
}

static void open_for(int variant)
{
	open_both((struct shape){ .type = variant & UC ? IBV_QPT_UC : IBV_QPT_RC, .is_extended = variant & EXTENDED });
}

/* An unreliable write has no completion that says when it has landed. */
static void await_arrival(enum ibv_wr_opcode opcode)
{
	struct ibv_wc completion;
	say_completions(&a, 1);
	if (takes_receive(opcode)) {
		say_completions(&b, 1);
	} else if (a.shape.type == IBV_QPT_UC) {
		perform(&a, work_of(&a, &b, IBV_WR_SEND, 0, 9));
		NEED(await_completion(&b, &completion, TIMEOUT_MS));
	}
}

static void transfer(int variant)
{
	enum ibv_wr_opcode opcode = variant & OPCODE;
	uint32_t size = variant & EMPTY ? 0 : variant & LARGE ? (variant & UC ? 40001 : 200001) : SMALL - 3;
	open_for(variant);
	struct work work = work_of(&a, &b, opcode, size, 1);
	if (variant & INLINE) {
		work.wr.send_flags |= IBV_SEND_INLINE;
		work.list->lkey = 0;
	}
	if (variant & EMPTY)
		work.wr.wr.rdma.rkey = 0;
	receive(&b, MEMORY_SIZE, 2);
	submit(work);
	await_arrival(opcode);
	const struct end *source = opcode == IBV_WR_RDMA_READ ? &b : &a, *target = source == &a ? &b : &a;
	say_whether("copied", memcmp(a.bytes, b.bytes, size) == 0 && is_untouched(source, 0, size));
	say_whether("no-more", is_untouched(target, size, MEMORY_SIZE));
}

static void scatter(int variant)
{
	enum { FIRST = 10, SECOND = 40000, THIRD = 33001, TOTAL = FIRST + SECOND + THIRD, SPLIT = 32769, FAR = 150000 };
	enum ibv_wr_opcode opcode = variant & OPCODE;
	open_for(variant);
	struct work work = work_of(&a, &b, opcode, TOTAL, 1);
	struct ibv_sge room[] = { entry_of(&b, 0, SPLIT), entry_of(&b, FAR, TOTAL) };
	work.list[0] = entry_of(&a, FAR, FIRST);
	work.list[1] = entry_of(&a, 1, SECOND);
	work.list[2] = entry_of(&a, FAR / 2, THIRD);
	work.wr.num_sge = 3;
	NEED(try_receive(&b, room, 2, 2) == 0);
	post(&a, work);
	await_arrival(opcode);
	if (opcode == IBV_WR_SEND)
		memcpy(b.bytes + SPLIT, b.bytes + FAR, TOTAL - SPLIT);
	say_whether("copied", memcmp(b.bytes, a.bytes + FAR, FIRST) == 0 &&
	                              memcmp(b.bytes + FIRST, a.bytes + 1, SECOND) == 0 &&
	                              memcmp(b.bytes + FIRST + SECOND, a.bytes + FAR / 2, THIRD) == 0);
}

static void inline_is_copied_at_once(int variant)
{
	open_for(variant);
	struct work work = work_of(&a, &b, IBV_WR_SEND, 0, 1);
	char first[] = "one ", second[] = "two";
	work.list[0] = (struct ibv_sge){ (uintptr_t)first, sizeof first - 1, 0 };
	work.list[1] = (struct ibv_sge){ (uintptr_t)second, sizeof second, 0 };
	work.wr.num_sge = 2;
	work.wr.send_flags |= IBV_SEND_INLINE;
	post(&a, work);
	first[0] = second[0] = '?';
	receive(&b, SMALL, 2);
	await_arrival(IBV_WR_SEND);
	say("text=%.7s", b.bytes);
}

static void one_atomic(enum ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap)
{
	struct work work = work_of(&a, &b, opcode, sizeof(uint64_t), 1);
	work.wr.wr.atomic.compare_add = compare_or_add;
	work.wr.wr.atomic.swap = swap;
	submit(work);
	say_completions(&a, 1);
	say("was=%#jx is=%#jx", (uintmax_t) * (uint64_t *)(void *)a.bytes, (uintmax_t) * (uint64_t *)(void *)b.bytes);
}

static void atomics(int variant)
{
	open_for(variant);
	*(uint64_t *)(void *)b.bytes = UINT32_MAX;
	one_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0);
	one_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 1, 7);
	one_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, UINT32_MAX + UINT64_C(2), 7);
	one_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, UINT64_MAX, 0);
}

/* The write sends back what the read has fetched. */
static void fence(int variant)
{
	enum { SIZE = 100000 };
	open_for(variant);
	struct work write = work_of(&a, &b, IBV_WR_RDMA_WRITE, SIZE, 2);
	write.wr.wr.rdma.remote_addr += SIZE;
	write.wr.send_flags |= IBV_SEND_FENCE;
	post(&a, work_of(&a, &b, IBV_WR_RDMA_READ, SIZE, 1));
	post(&a, write);
	say_completions(&a, 2);
	say_whether("copied", memcmp(b.bytes, b.bytes + SIZE, SIZE) == 0);
}

/* With more reads than max_rd_atomic. */
static void order(int variant)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ, IBV_WR_SEND,      IBV_WR_RDMA_WRITE,           IBV_WR_RDMA_READ,
	};
	open_for(variant);
	receive(&b, SMALL, 0);
	for (int i = 0; i < (int)COUNT_OF(opcodes); i++)
		post(&a, work_of(&a, &b, opcodes[i], sizeof(uint64_t), i));
	say_completions(&a, COUNT_OF(opcodes));
}

/* Enough of them for a device to change its method. */
static void repeat(int variant)
{
	enum { ROUNDS = 40, SIZE = 20000 };
	bool are_equal = true;
	open_for(variant);
	for (int round = 0; round < ROUNDS; round++) {
		memset(((variant & OPCODE) == IBV_WR_RDMA_READ ? &b : &a)->bytes, round, SIZE);
		perform(&a, work_of(&a, &b, variant & OPCODE, SIZE, round));
		are_equal &= memcmp(a.bytes, b.bytes, SIZE) == 0;
	}
	say_whether("copied", are_equal);
	receive(&b, SMALL, 2);
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	await_arrival(IBV_WR_SEND);
}

/* Prompt answers, on which an acknowledgement may ride. The last message gets none, and completes all the same. */
static void ping_pong(int variant)
{
	enum { MESSAGES = 61 };
	open_for(variant);
	for (int id = 0; id < MESSAGES; id++) {
		struct end *from = id % 2 ? &b : &a, *to = id % 2 ? &a : &b;
		struct ibv_wc completion = { 0 };
		receive(to, SMALL, id);
		post(from, work_of(from, to, IBV_WR_SEND, SMALL, id));
		while (completion.opcode != IBV_WC_RECV)
			NEED(await_completion(to, &completion, TIMEOUT_MS) && completion.status == IBV_WC_SUCCESS);
	}
	for (struct ibv_wc completion = { 0 }; completion.wr_id != MESSAGES - 1;) {
		NEED(await_completion(&a, &completion, TIMEOUT_MS));
		if (completion.wr_id == MESSAGES - 1)
			say_completion(&a, &completion);
	}
}

static void unsignalled(int signals_all)
{
	open_both((struct shape){ .signals_all = signals_all });
	struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.send_flags = 0;
	post(&a, work);
	post(&a, work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 2));
	say_completions(&a, 1 + signals_all);
	say_strays(&a);
}

static void batch(int is_aborted)
{
	open_for(EXTENDED);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
	ibv_wr_start(qp);
	for (int id = 1; id <= 3; id++) {
		struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, id);
		add_operation(qp, &work.wr);
		ibv_wr_set_sge(qp, work.list->lkey, work.list->addr, SMALL);
	}
	if (is_aborted)
		ibv_wr_abort(qp);
	else
		say_error("complete", ibv_wr_complete(qp));
	submit(work_of(&a, &b, IBV_WR_RDMA_READ, SMALL, 4));
	say_completions(&a, is_aborted ? 1 : 4);
	say_strays(&a);
}

static void by_iova(int variant)
{
	enum { IOVA = 0x70000000, OFFSET = 100 };
	open_for(variant);
	struct ibv_mr *region = ibv_reg_mr_iova(b.pd, b.bytes, MEMORY_SIZE, IOVA, ALL_RIGHTS);
	NEED(region);
	struct work work = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.wr.rdma.rkey = region->rkey;
	work.wr.wr.rdma.remote_addr = IOVA + OFFSET;
	for (int round = 0; round < 20; round++)
		perform(&a, work);
	say_whether("copied", memcmp(a.bytes, b.bytes + OFFSET, SMALL) == 0 && is_untouched(&b, 0, OFFSET));
	ibv_dereg_mr(region);
}

const struct conformance_case transfer_cases[] = {
	{ "rc.send", transfer, IBV_WR_SEND, NULL },
	{ "rc.send.immediate", transfer, IBV_WR_SEND_WITH_IMM, NULL },
	{ "rc.send.empty", transfer, IBV_WR_SEND | EMPTY, NULL },
	{ "rc.send.large", transfer, IBV_WR_SEND_WITH_IMM | LARGE, NULL },
	{ "rc.send.inline", transfer, IBV_WR_SEND | INLINE, NULL },
	{ "rc.send.inline-is-copied-at-once", inline_is_copied_at_once, 0, NULL },
	{ "rc.send.scatter", scatter, IBV_WR_SEND, NULL },
	{ "rc.write", transfer, IBV_WR_RDMA_WRITE, NULL },
	{ "rc.write.immediate", transfer, IBV_WR_RDMA_WRITE_WITH_IMM, NULL },
	{ "rc.write.empty-needs-no-key", transfer, IBV_WR_RDMA_WRITE_WITH_IMM | EMPTY, NULL },
	{ "rc.write.large", transfer, IBV_WR_RDMA_WRITE | LARGE, NULL },
	{ "rc.write.large-immediate", transfer, IBV_WR_RDMA_WRITE_WITH_IMM | LARGE, NULL },
	{ "rc.write.inline", transfer, IBV_WR_RDMA_WRITE | INLINE, NULL },
	{ "rc.write.scatter", scatter, IBV_WR_RDMA_WRITE, NULL },
	{ "rc.write.repeated", repeat, IBV_WR_RDMA_WRITE, NULL },
	{ "rc.write.iova", by_iova, 0, NULL },
	{ "rc.read", transfer, IBV_WR_RDMA_READ, NULL },
	{ "rc.read.empty-needs-no-key", transfer, IBV_WR_RDMA_READ | EMPTY, NULL },
	{ "rc.read.large", transfer, IBV_WR_RDMA_READ | LARGE, NULL },
	{ "rc.read.scatter", scatter, IBV_WR_RDMA_READ, NULL },
	{ "rc.read.repeated", repeat, IBV_WR_RDMA_READ, NULL },
	{ "rc.atomics", atomics, 0, NULL },
	{ "rc.fence", fence, 0, NULL },
	{ "rc.order", order, 0, NULL },
	{ "rc.ping-pong", ping_pong, 0, NULL },
	{ "rc.unsignalled", unsignalled, false, NULL },
	{ "rc.signals-all", unsignalled, true, NULL },
	{ "uc.send", transfer, UC | IBV_WR_SEND, NULL },
	{ "uc.send.large-immediate", transfer, UC | IBV_WR_SEND_WITH_IMM | LARGE, NULL },
	{ "uc.send.inline", transfer, UC | IBV_WR_SEND | INLINE, NULL },
	{ "uc.write", transfer, UC | IBV_WR_RDMA_WRITE, NULL },
	{ "uc.write.large-immediate", transfer, UC | IBV_WR_RDMA_WRITE_WITH_IMM | LARGE, NULL },
	{ "extended.send", transfer, EXTENDED | IBV_WR_SEND, NULL },
	{ "extended.send.immediate", transfer, EXTENDED | IBV_WR_SEND_WITH_IMM, NULL },
	{ "extended.send.inline", transfer, EXTENDED | IBV_WR_SEND | INLINE, NULL },
	{ "extended.write", transfer, EXTENDED | IBV_WR_RDMA_WRITE | LARGE, NULL },
	{ "extended.write.immediate", transfer, EXTENDED | IBV_WR_RDMA_WRITE_WITH_IMM, NULL },
	{ "extended.read", transfer, EXTENDED | IBV_WR_RDMA_READ, NULL },
	{ "extended.atomics", atomics, EXTENDED, NULL },
	{ "extended.batch", batch, false, NULL },
	{ "extended.abort", batch, true, NULL },
	{ 0 },
};

/* Datagram queue pairs. */
#include "ends.h"

enum { ROOM = 8192 };

static void open_datagram_pair(void)
{
	open_both((struct shape){ .type = IBV_QPT_UD });
}

static uint32_t mtu(void)
{
	struct ibv_port_attr port;
	NEED(ibv_query_port(a.context, 1, &port) == 0);
	return 128U << port.active_mtu;
}

static void say_arrival(uint32_t size)
{
	say_completions(&a, 1);
	struct ibv_wc completion = say_completions(&b, 1);
	say_whether("source", completion.src_qp == a.number);
	say_whether("grh", completion.wc_flags & IBV_WC_GRH);
	say_whether("copied", memcmp(a.bytes, b.bytes + GRH_SIZE, size) == 0);
}

enum { PLAIN, WITH_IMMEDIATE, EMPTY, INLINE, SCATTERED, OWN_QKEY };

static void send_one(int variant)
{
	uint32_t size = variant == EMPTY ? 0 : SMALL;
	open_datagram_pair();
	struct work work = work_of(&a, &b, variant == WITH_IMMEDIATE ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND, size, 1);
	struct ibv_sge room[] = { entry_of(&b, 0, GRH_SIZE), entry_of(&b, GRH_SIZE, SMALL) };
	work.wr.send_flags |= variant == INLINE ? IBV_SEND_INLINE : 0;
	if (variant == OWN_QKEY)
		work.wr.wr.ud.remote_qkey = UINT32_C(1) << 31;
	if (variant == SCATTERED)
		NEED(try_receive(&b, room, 2, 2) == 0);
	else
		receive(&b, GRH_SIZE + size, 2);
	post(&a, work);
	say_arrival(size);
}

static void send_extended(int variant)
{
	(void)variant;
	open_both((struct shape){ .type = IBV_QPT_UD, .is_extended = true });
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
	receive(&b, ROOM, 2);
	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_ud_addr(qp, a.ah, b.number, QKEY);
	ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.bytes, SMALL);
	say_error("complete", ibv_wr_complete(qp));
	say_arrival(SMALL);
}

static void reply(int variant)
{
	(void)variant;
	open_datagram_pair();
	receive(&b, ROOM, 2);
	perform(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	struct ibv_wc completion = say_completions(&b, 1);
	ibv_destroy_ah(b.ah);
	say_made("handle", b.ah = ibv_create_ah_from_wc(b.pd, &completion, (struct ibv_grh *)(void *)b.bytes, 1));
	receive(&a, ROOM, 4);
	perform(&b, work_of(&b, &a, IBV_WR_SEND, 1, 3));
	say_completions(&a, 1);
}

static void fill_mtu(int excess)
{
	struct ibv_wc completion;
	open_datagram_pair();
	receive(&b, ROOM, 2);
	post(&a, work_of(&a, &b, IBV_WR_SEND, mtu() + (uint32_t)excess, 1));
	say_completions(&a, 1);
	say_whether("arrived", await_completion(&b, &completion, excess ? QUIET_MS : TIMEOUT_MS) &&
	                               completion.byte_len == GRH_SIZE + mtu());
}

enum { WRONG_QKEY, WRONG_NUMBER, NO_RECEIVE };

/* The next one arrives. */
static void drop(int why)
{
	open_datagram_pair();
	struct work work = work_of(&a, &b, IBV_WR_SEND, 1, 1);
	work.wr.wr.ud.remote_qkey += why == WRONG_QKEY;
	work.wr.wr.ud.remote_qpn ^= why == WRONG_NUMBER ? 0x1000 : 0;
	if (why != NO_RECEIVE)
		receive(&b, ROOM, 2);
	post(&a, work);
	say_completions(&a, 1);
	if (why == NO_RECEIVE) {
		/* Nothing else can show that the datagram has been dealt with. */
		receive(&a, ROOM, 3);
		post(&a, work_of(&a, &a, IBV_WR_SEND, 0, 3));
		for (int i = 0; i < 2; i++)
			NEED(await_completion(&a, &(struct ibv_wc){ 0 }, TIMEOUT_MS));
		say_strays(&b);
		receive(&b, ROOM, 2);
	}
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 4));
	say_arrival(SMALL);
}

static void receive_too_small(int variant)
{
	(void)variant;
	open_datagram_pair();
	receive(&b, GRH_SIZE + SMALL - 1, 2);
	post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, 1));
	say_completions(&a, 1);
	say_completions(&b, 1);
	say_whether("no-more", is_untouched(&b, GRH_SIZE + SMALL - 1, ROOM));
	say_state(&a);
}

const struct conformance_case datagram_cases[] = {
	{ "ud.send", send_one, PLAIN, NULL },
	{ "ud.send.immediate", send_one, WITH_IMMEDIATE, NULL },
	{ "ud.send.empty", send_one, EMPTY, NULL },
	{ "ud.send.inline", send_one, INLINE, NULL },
	{ "ud.send.scatter", send_one, SCATTERED, NULL },
	{ "ud.send.own-qkey", send_one, OWN_QKEY,
	  "Soft-RoCE ignores the high bit, which means the queue pair's own qkey." },
	{ "ud.send.extended", send_extended, 0, NULL },
	{ "ud.send.whole-mtu", fill_mtu, 0, NULL },
	{ "ud.send.over-mtu", fill_mtu, 1, "Soft-RoCE drops it and reports success; hardware fails the send." },
	{ "ud.reply", reply, 0, NULL },
	{ "ud.wrong-qkey", drop, WRONG_QKEY, NULL },
	{ "ud.wrong-number", drop, WRONG_NUMBER, NULL },
	{ "ud.no-receive", drop, NO_RECEIVE, NULL },
	{ "ud.receive-too-small", receive_too_small, 0, "Soft-RoCE drops it; hardware fails the receive." },
	{ 0 },
};

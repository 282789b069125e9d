/* Work queues, shared receive queues and completion queues: their limits and their events. */
#include <fcntl.h>

#include "ends.h"

enum { ATTEMPTS = 4096 };

static void send_to_b(unsigned flags, int id)
{
	struct work work = work_of(&a, &b, IBV_WR_SEND, SMALL, id);
	work.wr.send_flags |= flags;
	perform(&a, work);
}

enum { WAITING, UNPOLLED, UNSIGNALLED };

static void fill_send_queue(int kind)
{
	uint32_t count = 0;
	int error = 0;
	open_both((struct shape){ 0 });
	struct work work = work_of(&a, &b, kind == WAITING ? IBV_WR_SEND : IBV_WR_RDMA_WRITE, SMALL, 1);
	work.wr.send_flags = kind == UNSIGNALLED ? 0 : IBV_SEND_SIGNALED;
	for (; count < 4 * DEPTH && (error = try_post(&a, work)) == 0; count++)
		rest(2);
	say_error("post", error);
	say_whether("holds-what-was-granted", count >= a.granted.max_send_wr && a.granted.max_send_wr >= DEPTH);
}

static void fill_receive_queue(int has_srq)
{
	int count = 0, error = 0;
	open_both((struct shape){ .has_srq = has_srq });
	struct ibv_sge entry = entry_of(&b, 0, SMALL);
	while (count < ATTEMPTS && (error = try_receive(&b, &entry, 1, count)) == 0)
		count++;
	say_error("post", error);
	say_whether("holds-what-was-asked", count >= DEPTH);
	send_to_b(0, 1);
	say_completions(&b, 1);
	say_error("again", try_receive(&b, &entry, 1, 0));
}

/* Those before the wrong one are posted, and those after it are not. */
static void refuse_in_list(int is_inline)
{
	struct ibv_sge list[SMALL];
	struct ibv_send_wr requests[3], *refused = NULL;
	open_both((struct shape){ 0 });
	for (size_t i = 0; i < COUNT_OF(list); i++)
		list[i] = entry_of(&a, 0, 4096);
	for (int i = 0; i < 3; i++) {
		requests[i] = work_of(&a, &b, IBV_WR_RDMA_WRITE, SMALL, i).wr;
		requests[i].sg_list = list;
		requests[i].next = i < 2 ? &requests[i + 1] : NULL;
	}
	if (is_inline)
		requests[1].send_flags |= IBV_SEND_INLINE;
	else
		requests[1].num_sge = (int)a.granted.max_send_sge + 1;
	say_error("post", ibv_post_send(a.qp, requests, &refused));
	say("refused=%d", refused ? (int)refused->wr_id : -1);
	say_completions(&a, 1);
	say_strays(&a);
	say_state(&a);
}

static void receive_list_too_long(int variant)
{
	(void)variant;
	struct ibv_sge list[SMALL] = { 0 };
	open_both((struct shape){ 0 });
	say_error("post", try_receive(&b, list, (int)b.granted.max_recv_sge + 1, 1));
}

static void share_receives(int variant)
{
	(void)variant;
	open_both((struct shape){ .has_srq = true });
	struct end second_a = a, second_b = b;
	struct ibv_qp_init_attr for_a = wanted_by(&a), for_b = wanted_by(&b);
	NEED((second_a.qp = ibv_create_qp(a.pd, &for_a)) && (second_b.qp = ibv_create_qp(b.pd, &for_b)));
	advance(&second_a, IBV_QPS_RTS, second_b.qp->qp_num);
	advance(&second_b, IBV_QPS_RTS, second_a.qp->qp_num);
	for (int id = 0; id < 3; id++)
		receive(&b, SMALL, id);
	for (int id = 0; id < 3; id++)
		perform(id == 1 ? &second_a : &a, work_of(&a, &b, IBV_WR_SEND, SMALL, id));
	say_completions(&b, 3);
	ibv_destroy_qp(second_a.qp);
	ibv_destroy_qp(second_b.qp);
}

static void say_limit(void)
{
	struct ibv_srq_attr now;
	NEED(ibv_query_srq(b.srq, &now) == 0);
	say("limit=%u", now.srq_limit);
}

static void reach_limit(int variant)
{
	(void)variant;
	open_both((struct shape){ .has_srq = true });
	for (int id = 0; id < 4; id++)
		receive(&b, SMALL, id);
	say_error("too-high", ibv_modify_srq(b.srq, &(struct ibv_srq_attr){ .srq_limit = ATTEMPTS }, IBV_SRQ_LIMIT));
	say_error("arm", ibv_modify_srq(b.srq, &(struct ibv_srq_attr){ .srq_limit = 3 }, IBV_SRQ_LIMIT));
	for (int id = 0; id < 3; id++) {
		say_limit();
		send_to_b(0, id);
		say_completions(&b, 1);
		say_event(&b, id == 1 ? TIMEOUT_MS : QUIET_MS);
	}
}

static void shared_receives_outlive_error(int says_event)
{
	open_both((struct shape){ .has_srq = true });
	receive(&b, SMALL, 1);
	say_error("error", set_state(&b, IBV_QPS_ERR));
	if (says_event)
		say_event(&b, TIMEOUT_MS);
	say_strays(&b);
}

static void receive_beside_srq(int variant)
{
	(void)variant;
	struct ibv_recv_wr request = { 0 }, *refused;
	open_both((struct shape){ .has_srq = true });
	say_error("post", ibv_post_recv(b.qp, &request, &refused));
}

static void say_cq_event(int timeout_ms)
{
	struct ibv_cq *queue;
	void *owner;
	if (!is_readable(b.channel->fd, timeout_ms)) {
		say("no-notice");
		return;
	}
	NEED(ibv_get_cq_event(b.channel, &queue, &owner) == 0);
	say(queue == b.cq && owner == &b ? "notice" : "wrong-notice");
	ibv_ack_cq_events(queue, 1);
}

static void notify_once(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	for (int id = 0; id < 4; id++) {
		receive(&b, SMALL, id);
		if (id % 2)
			say_error("arm", ibv_req_notify_cq(b.cq, 0));
		send_to_b(0, id);
		say_cq_event(id % 2 ? TIMEOUT_MS : QUIET_MS);
		say_completions(&b, 1);
	}
}

static void notify_solicited(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	for (int id = 0; id < 3; id++)
		receive(&b, SMALL, id);
	say_error("arm", ibv_req_notify_cq(b.cq, 1));
	send_to_b(0, 0);
	say_cq_event(QUIET_MS);
	send_to_b(IBV_SEND_SOLICITED, 1);
	say_cq_event(TIMEOUT_MS);
	say_completions(&b, 2);
}

static void notify_of_error(int variant)
{
	(void)variant;
	open_both((struct shape){ 0 });
	receive(&b, SMALL, 1);
	say_error("arm", ibv_req_notify_cq(b.cq, 1));
	set_state(&b, IBV_QPS_ERR);
	say_cq_event(TIMEOUT_MS);
	say_completions(&b, 1);
}

static void never_block(int variant)
{
	(void)variant;
	struct ibv_async_event event;
	struct ibv_cq *queue;
	void *owner;
	open_end(&b, (struct shape){ 0 });
	fcntl(b.channel->fd, F_SETFL, O_NONBLOCK);
	fcntl(b.context->async_fd, F_SETFL, O_NONBLOCK);
	say_result("notice", ibv_get_cq_event(b.channel, &queue, &owner));
	say_result("event", ibv_get_async_event(b.context, &event));
}

static void overflow(int says_second_event)
{
	open_end(&a, (struct shape){ .gives_up = true });
	open_end(&b, (struct shape){ .cq_size = 3 });
	advance(&a, IBV_QPS_RTS, b.number);
	advance(&b, IBV_QPS_RTS, a.number);
	for (int id = 0; id <= b.cq->cqe; id++) {
		receive(&b, SMALL, id);
		post(&a, work_of(&a, &b, IBV_WR_SEND, SMALL, id));
	}
	say_event(&b, TIMEOUT_MS);
	if (says_second_event)
		say_event(&b, TIMEOUT_MS);
	rest(QUIET_MS);
	say_state(&b);
}

static void resize(int variant)
{
	(void)variant;
	open_both((struct shape){ .cq_size = 3 });
	for (int id = 0; id < 8; id++) {
		receive(&b, SMALL, id);
		send_to_b(0, id);
		if (id != 2)
			continue;
		rest(QUIET_MS);
		say_error("shrink", ibv_resize_cq(b.cq, 1));
		say_error("grow", ibv_resize_cq(b.cq, 20));
	}
	say_completions(&b, 8);
}

static const char frees_early[] = "Soft-RoCE frees a slot at once; hardware frees it when a completion is polled.";

const struct conformance_case queue_cases[] = {
	{ "sq.full", fill_send_queue, WAITING, NULL },
	{ "sq.full-until-polled", fill_send_queue, UNPOLLED, frees_early },
	{ "sq.full-of-unsignalled", fill_send_queue, UNSIGNALLED, frees_early },
	{ "sq.list-too-long", refuse_in_list, false, NULL },
	{ "sq.inline-too-long", refuse_in_list, true, NULL },
	{ "rq.full", fill_receive_queue, false, NULL },
	{ "rq.list-too-long", receive_list_too_long, 0, NULL },
	{ "srq.full", fill_receive_queue, true, NULL },
	{ "srq.shared", share_receives, 0, NULL },
	{ "srq.limit", reach_limit, 0, NULL },
	{ "srq.is-not-flushed", shared_receives_outlive_error, false, NULL },
	{ "srq.last-wqe", shared_receives_outlive_error, true, NULL },
	{ "srq.rules-out-own-receives", receive_beside_srq, 0, NULL },
	{ "cq.notifies-once", notify_once, 0, NULL },
	{ "cq.solicited-only", notify_solicited, 0, NULL },
	{ "cq.error-is-solicited", notify_of_error, 0, "Soft-RoCE does not count a failed completion as solicited." },
	{ "cq.non-blocking", never_block, 0, NULL },
	{ "cq.overflow", overflow, false, NULL },
	{ "cq.overflow-is-fatal", overflow, true, "Soft-RoCE raises no event for the queue pair." },
	{ "cq.resize", resize, 0, NULL },
	{ 0 },
};

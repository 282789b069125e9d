/* The software device and its connection manager on a bad network, and their listeners in a flood. */
#include "network/harness/flood.h"
#include "network/harness/hosts.h"
#include "support/suite.h"

#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 16 * KIB, DEPTH = 4, MANAGER_PORT = FAR_PORT + 10000, FIRST_SLOT_PORT = 24576 };
enum { SILENCE_MS = 20000, ANSWER_MS = 60000 };
enum work { SENT, RECEIVED };
enum target { MANAGER_BY_TCP, MANAGER_BY_NAME, DEVICE };

struct side {
	struct rdma_cm_id *id;
	struct ibv_mr *region;
	char buffer[2][SIZE]; /* by enum work */
};

static struct rdma_cm_id *new_id(void)
{
	struct rdma_cm_id *id;
	struct rdma_event_channel *channel = rdma_create_event_channel();
	assert_non_null(channel);
	assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Gives the id that the event is about. */
static struct rdma_cm_id *expect_event(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	assert_ok(rdma_get_cm_event(id->channel, &event));
	assert_int_equal(event->event, type);
	id = event->id;
	assert_ok(rdma_ack_cm_event(event));
	return id;
}

static void post_receive(struct side *side)
{
	struct ibv_sge piece = { (uintptr_t)side->buffer[RECEIVED], SIZE, side->region->lkey };
	struct ibv_recv_wr request = { .sg_list = &piece, .num_sge = 1 }, *bad;
	assert_int_equal(ibv_post_recv(side->id->qp, &request, &bad), 0);
}

static void post_send(struct side *side, const void *bytes)
{
	memcpy(side->buffer[SENT], bytes, SIZE);
	struct ibv_sge piece = { (uintptr_t)side->buffer[SENT], SIZE, side->region->lkey };
	struct ibv_send_wr request = { .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;
	assert_int_equal(ibv_post_send(side->id->qp, &request, &bad), 0);
}

static enum ibv_wc_status await_completion(struct side *side, enum work work)
{
	struct ibv_wc completion;
	while (assert_ok(ibv_poll_cq(work == SENT ? side->id->send_cq : side->id->recv_cq, 1, &completion)) == 0)
		sleep_ms(2);
	return completion.status;
}

static void create_queue_pair(struct side *side, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr wanted = { .cap = { DEPTH, DEPTH, 1, 1, 0 }, .qp_type = IBV_QPT_RC, .sq_sig_all = 1 };
	side->id = id;
	assert_ok(rdma_create_qp(id, NULL, &wanted));
	side->region = ibv_reg_mr(id->pd, side->buffer, sizeof side->buffer, IBV_ACCESS_LOCAL_WRITE);
	assert_non_null(side->region);
}

static struct side *accept_far_away(void)
{
	static struct side side;
	struct address address = parse_address(FAR_HOST, FAR_PORT);
	struct rdma_cm_id *listener = new_id();
	assert_ok(rdma_bind_addr(listener, &address.any));
	assert_ok(rdma_listen(listener, 0));
	announce_listening();
	create_queue_pair(&side, expect_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST));
	assert_ok(rdma_accept(side.id, NULL));
	expect_event(side.id, RDMA_CM_EVENT_ESTABLISHED);
	return &side;
}

static void serve_echoes(void)
{
	for (struct side *side = accept_far_away();;) {
		post_receive(side);
		if (await_completion(side, RECEIVED) != IBV_WC_SUCCESS)
			return;
		post_send(side, side->buffer[RECEIVED]);
		await_completion(side, SENT);
	}
}

static void never_receive(void)
{
	accept_far_away();
}

static void start_connect(struct side *side)
{
	struct address address = parse_address(FAR_HOST, FAR_PORT);
	struct rdma_cm_id *id = new_id();
	assert_ok(rdma_resolve_addr(id, NULL, &address.any, wait_limit_ms()));
	expect_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_ok(rdma_resolve_route(id, wait_limit_ms()));
	expect_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_queue_pair(side, id);
	assert_ok(rdma_connect(id, NULL));
}

static struct side *connect_far(void)
{
	static struct side side;
	start_connect(&side);
	expect_event(side.id, RDMA_CM_EVENT_ESTABLISHED);
	return &side;
}

static void start_echo(struct side *side, size_t number)
{
	post_receive(side);
	post_send(side, pattern_at(number));
}

static void finish_echo(struct side *side, size_t number)
{
	assert_int_equal(await_completion(side, SENT), IBV_WC_SUCCESS);
	assert_int_equal(await_completion(side, RECEIVED), IBV_WC_SUCCESS);
	check_pattern(side->buffer[RECEIVED], number, SIZE);
}

static void expect_nothing_sent(struct side *side, int ms)
{
	struct ibv_wc completion;
	sleep_ms(ms);
	assert_int_equal(ibv_poll_cq(side->id->send_cq, 1, &completion), 0);
}

static void loss_costs_no_message(void)
{
	start_far_host(serve_echoes);
	degrade_link();
	struct side *side = connect_far();
	for (size_t round = 0; round < (size_t)scaled(4, 100) || packets_lost() < 3; round++) {
		start_echo(side, round);
		finish_echo(side, round);
	}
	print_message("%ld packets lost\n", packets_lost());
}

static void a_partition_that_heals_costs_no_message(void)
{
	start_far_host(serve_echoes);
	struct side *side = connect_far();
	cut_link();
	start_echo(side, 0);
	expect_nothing_sent(side, scaled(MOMENT_MS, 5000));
	eventually(packets_lost() > 0);
	restore_link();
	finish_echo(side, 0);
}

static void a_peer_that_never_receives_keeps_the_send_waiting(void)
{
	start_far_host(never_receive);
	struct side *side = connect_far();
	post_send(side, pattern_at(0));
	expect_nothing_sent(side, scaled(MOMENT_MS, 3000));
	assert_ok(rdma_disconnect(side->id));
	assert_int_equal(await_completion(side, SENT), IBV_WC_WR_FLUSH_ERR);
}

/* An idle end must notice too, so a second process tests that, on a second pair of hosts. */
static void every_timer_fires_when_the_peer_vanishes(void)
{
	static struct side late;
	skip_in_short_form();
	pid_t idle = fork_child();
	start_far_host(serve_echoes);
	int64_t start = now_ms();
	struct side *side = connect_far();
	start_echo(side, 0);
	finish_echo(side, 0);
	cut_link();
	int64_t cut_at = now_ms();
	if (idle) {
		post_send(side, pattern_at(0));
		start_connect(&late);
	}
	expect_event(side->id, RDMA_CM_EVENT_DISCONNECTED);
	expect_on_time(idle ? "a silent host, while sending" : "a silent host, while idle", start, now_ms(),
	               SILENCE_MS);
	if (!idle)
		exit(EXIT_SUCCESS);
	assert_int_not_equal(await_completion(side, SENT), IBV_WC_SUCCESS);
	expect_success(idle);
	expect_event(late.id, RDMA_CM_EVENT_UNREACHABLE);
	expect_on_time("rdma_connect", cut_at, now_ms(), ANSWER_MS);
}

static void call(void)
{
	struct side *side = connect_far();
	start_echo(side, 0);
	finish_echo(side, 0);
}

/* The connection manager's port sends each client a tag, and then the version, port space, port and slot. */
static int find_slot_port(void)
{
	uint16_t announcement[6];
	int fd = plain_client(parse_address(FAR_HOST, MANAGER_PORT));
	assert_int_equal(recv(fd, announcement, sizeof announcement, MSG_WAITALL), sizeof announcement);
	return FIRST_SLOT_PORT + announcement[5];
}

static void a_flood_holds_up_nobody(int target)
{
	if (target != MANAGER_BY_TCP)
		skip_in_short_form();
	expect_served_behind(
		(struct flood){ target == DEVICE ? MAKES_NO_REQUEST : SAYS_NOTHING, SERVICE_ENDPOINT, MANAGER_PORT,
	                        target == MANAGER_BY_NAME ? "shunt0/106/7000/::ffff:" FAR_HOST "/0" : NULL,
	                        serve_echoes, call, .find_port = target == DEVICE ? find_slot_port : NULL });
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(loss_costs_no_message),
		CASE(a_partition_that_heals_costs_no_message),
		CASE(a_peer_that_never_receives_keeps_the_send_waiting),
		CASE(every_timer_fires_when_the_peer_vanishes),
		CASE_WITH(a_flood_holds_up_nobody, MANAGER_BY_TCP),
		CASE_WITH(a_flood_holds_up_nobody, MANAGER_BY_NAME),
		CASE_WITH(a_flood_holds_up_nobody, DEVICE),
	};
	return run_cases(cases, COUNT_OF(cases), argc, argv);
}

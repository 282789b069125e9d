/* The connection manager: its events, their order, and its refusals. */
#include <fcntl.h>

#include "ids.h"

static const char text[UINT8_MAX] = "private data";

static void say_qp(const char *who, const struct rdma_cm_id *id)
{
	say("%s:%s", who, state_name(attributes_of(id->qp).qp_state));
}

static void say_private_data(void)
{
	say("private=%u", latest.param.conn.private_data_len);
	say_whether("intact", memcmp(latest.param.conn.private_data, text, strlen(text)) == 0);
}

static struct rdma_conn_param *with_data(int size)
{
	static struct rdma_conn_param parameters;
	parameters =
		(struct rdma_conn_param){ .private_data = text, .private_data_len = (uint8_t)size, .retry_count = 7 };
	return &parameters;
}

static void live_and_end(int server_ends)
{
	start_listener(RDMA_PS_TCP);
	client = new_id(RDMA_PS_TCP);
	say_result("resolve",
	           rdma_resolve_addr(client, NULL, address_with(rdma_get_src_port(listener), false), TIMEOUT_MS));
	take_event(client, RDMA_CM_EVENT_ADDR_RESOLVED, true);
	say_result("route", rdma_resolve_route(client, TIMEOUT_MS));
	take_event(client, RDMA_CM_EVENT_ROUTE_RESOLVED, true);
	give_queue_pair(client);
	say_qp("client", client);
	say_result("connect", rdma_connect(client, NULL));
	take_request();
	say_whether("new-id",
	            server != listener && latest.listen_id == listener && server->context == listener->context);
	say_whether("ports", rdma_get_dst_port(server) == rdma_get_src_port(client) &&
	                             rdma_get_src_port(server) == rdma_get_dst_port(client));
	say_result("accept", rdma_accept(server, NULL));
	say_qp("server", server);
	take_event(client, RDMA_CM_EVENT_ESTABLISHED, true);
	take_event(server, RDMA_CM_EVENT_ESTABLISHED, true);
	say_qp("client", client);
	struct rdma_cm_id *first = server_ends ? server : client, *second = server_ends ? client : server;
	say_result("disconnect", rdma_disconnect(first));
	take_event(second, RDMA_CM_EVENT_DISCONNECTED, true);
	say_qp("first", first);
	say_qp("second", second);
	say_result("disconnect", rdma_disconnect(second));
	take_event(first, RDMA_CM_EVENT_DISCONNECTED, true);
	say_qp("second", second);
}

static void exchange_and_flush(int variant)
{
	(void)variant;
	struct ibv_recv_wr room = { .wr_id = 2 }, *refused;
	start_listener(RDMA_PS_TCP);
	prepare_client();
	establish();
	struct end from = { .name = "client", .qp = client->qp, .cq = client->send_cq, .number = client->qp->qp_num };
	struct end to = { .name = "server", .qp = server->qp, .cq = server->recv_cq, .number = server->qp->qp_num };
	NEED(ibv_post_recv(to.qp, &room, &refused) == 0 && ibv_post_recv(to.qp, &room, &refused) == 0);
	post(&from, (struct work){ .wr = { .wr_id = 1, .opcode = IBV_WR_SEND } });
	say_completions(&from, 1);
	say_completions(&to, 1);
	say_result("disconnect", rdma_disconnect(server));
	say_completions(&to, 1);
}

static void destroy_while_connected(int variant)
{
	(void)variant;
	start_listener(RDMA_PS_TCP);
	prepare_client();
	establish();
	rdma_destroy_qp(server);
	say_result("destroy", rdma_destroy_id(server));
	take_event(client, RDMA_CM_EVENT_DISCONNECTED, true);
}

static void pass_parameters(int variant)
{
	(void)variant;
	const struct rdma_conn_param *seen = &latest.param.conn;
	start_listener(RDMA_PS_TCP);
	prepare_client();
	say_result("too-deep", rdma_connect(client, &(struct rdma_conn_param){ .initiator_depth = 254 }));
	say_result("connect", rdma_connect(client, &(struct rdma_conn_param){ .responder_resources = 2,
	                                                                      .initiator_depth = 4,
	                                                                      .retry_count = 5,
	                                                                      .rnr_retry_count = 6 }));
	take_request();
	say("resources=%u depth=%u retry=%u rnr=%u", seen->responder_resources, seen->initiator_depth,
	    seen->retry_count, seen->rnr_retry_count);
	say_whether("number", seen->qp_num == client->qp->qp_num);
	say_result("accept",
	           rdma_accept(server, &(struct rdma_conn_param){
					       .responder_resources = 4, .initiator_depth = 1, .rnr_retry_count = 3 }));
	take_event(client, RDMA_CM_EVENT_ESTABLISHED, true);
	say("resources=%u depth=%u rnr=%u", seen->responder_resources, seen->initiator_depth, seen->rnr_retry_count);
	for (int i = 0; i < 2; i++) {
		struct ibv_qp_attr now = attributes_of((i ? server : client)->qp);
		say("qp:reads=%u,%u,retry=%u,rnr=%u", now.max_rd_atomic, now.max_dest_rd_atomic, now.retry_cnt,
		    now.rnr_retry);
	}
}

static void pass_private_data(int space)
{
	bool is_connected = space == RDMA_PS_TCP;
	start_listener(space);
	prepare_client();
	say_result("connect", rdma_connect(client, with_data(is_connected ? 56 : 180)));
	take_request();
	say_private_data();
	say_result("accept", rdma_accept(server, with_data(20)));
	take_event(client, RDMA_CM_EVENT_ESTABLISHED, true);
	say_private_data();
	if (!is_connected) {
		say("qkey=%#x", latest.param.ud.qkey);
		say_whether("number", latest.param.ud.qp_num == server->qp->qp_num);
		say_whether("server-has-event", is_readable(server->channel->fd, QUIET_MS));
		say_qp("client", client);
	}
}

enum { CONNECT, ACCEPT, REJECT };

static int answer_with(int space, int call, int size)
{
	client = NULL;
	start_listener(space);
	prepare_client();
	if (call == CONNECT)
		return rdma_connect(client, with_data(size));
	NEED(rdma_connect(client, NULL) == 0);
	take_request();
	return call == ACCEPT ? rdma_accept(server, with_data(size)) : rdma_reject(server, text, (uint8_t)size);
}

static void exceed_private_data(int space)
{
	static const char *const calls[] = { "connect", "accept", "reject" };
	static const int connected[] = { 56, 196, 148 }, datagram[] = { 180, 136, 136 };
	for (int call = CONNECT; call <= REJECT; call++) {
		int most = (space == RDMA_PS_TCP ? connected : datagram)[call];
		say_result(calls[call], answer_with(space, call, most));
		say_result("one-more", answer_with(space, call, most + 1));
	}
}

static void reject(int space)
{
	say_result("reject", answer_with(space, REJECT, 20));
	take_event(client, RDMA_CM_EVENT_REJECTED, true);
	if (space == RDMA_PS_TCP)
		say_private_data();
}

static void find_no_listener(int space)
{
	bind_listener(space);
	prepare_client();
	say_result("connect", rdma_connect(client, NULL));
	take_event(client, RDMA_CM_EVENT_REJECTED, true);
}

static void destroy_request(int variant)
{
	(void)variant;
	start_listener(RDMA_PS_TCP);
	prepare_client();
	NEED(rdma_connect(client, NULL) == 0);
	take_request();
	rdma_destroy_qp(server);
	say_result("destroy", rdma_destroy_id(server));
	take_event(client, RDMA_CM_EVENT_REJECTED, true);
}

static void be_synchronous(int variant)
{
	(void)variant;
	bind_listener(RDMA_PS_TCP);
	NEED(rdma_create_id(NULL, &client, NULL, RDMA_PS_TCP) == 0);
	say_result("resolve",
	           rdma_resolve_addr(client, NULL, address_with(rdma_get_src_port(listener), false), TIMEOUT_MS));
	say("%s", client->event ? rdma_event_str(client->event->event) : "no-event");
	say_result("route", rdma_resolve_route(client, TIMEOUT_MS));
	give_queue_pair(client);
	say_result("connect", rdma_connect(client, NULL));
}

/* Not on an idle id, for which rdma-core follows a null pointer. */
static void call_in_wrong_state(int variant)
{
	(void)variant;
	start_listener(RDMA_PS_TCP);
	client = new_id(RDMA_PS_TCP);
	say_result("listening:bind", rdma_bind_addr(listener, address_with(0, false)));
	say_result("resolve", rdma_resolve_addr(listener, NULL, address_with(1, false), TIMEOUT_MS));
	say_result("connect", rdma_connect(listener, NULL));
	resolve_address(client, rdma_get_src_port(listener));
	say_result("resolved:connect", rdma_connect(client, NULL));
	say_result("listen", rdma_listen(client, 0));
	say_result("disconnect", rdma_disconnect(client));
	resolve_route(client);
	say_result("routed:route", rdma_resolve_route(client, TIMEOUT_MS));
	say_result("accept", rdma_accept(client, with_data(0)));
	say_result("reject", rdma_reject(client, NULL, 0));
	give_queue_pair(client);
	establish();
	say_result("connected:connect", rdma_connect(client, NULL));
	say_result("listen", rdma_listen(server, 0));
}

static void clash(int first_is_wildcard)
{
	listener = new_id(RDMA_PS_TCP);
	NEED(rdma_bind_addr(listener, address_with(0, first_is_wildcard)) == 0);
	uint16_t port = rdma_get_src_port(listener);
	say_whether("has-device", listener->verbs);
	say_result("specific", rdma_bind_addr(new_id(RDMA_PS_TCP), address_with(port, false)));
	say_result("wildcard", rdma_bind_addr(new_id(RDMA_PS_TCP), address_with(port, true)));
	say_result("other-space", rdma_bind_addr(new_id(RDMA_PS_UDP), address_with(port, false)));
	destroy_id(listener);
	say_result("once-free", rdma_bind_addr(new_id(RDMA_PS_TCP), address_with(port, false)));
}

static void migrate(int variant)
{
	(void)variant;
	struct rdma_cm_event *event;
	bind_listener(RDMA_PS_TCP);
	client = new_id(RDMA_PS_TCP);
	struct rdma_event_channel *old = client->channel;
	fcntl(old->fd, F_SETFL, O_NONBLOCK);
	NEED(rdma_resolve_addr(client, NULL, address_with(1, false), TIMEOUT_MS) == 0 &&
	     is_readable(old->fd, TIMEOUT_MS));
	say_result("migrate", rdma_migrate_id(client, listener->channel));
	say_result("old", rdma_get_cm_event(old, &event));
	take_event(client, RDMA_CM_EVENT_ADDR_RESOLVED, true);
}

const struct conformance_case manager_cases[] = {
	{ "cm.client-disconnects", live_and_end, false, NULL },
	{ "cm.server-disconnects", live_and_end, true, NULL },
	{ "cm.exchange-and-flush", exchange_and_flush, 0, NULL },
	{ "cm.destroyed-while-connected", destroy_while_connected, 0, NULL },
	{ "cm.parameters", pass_parameters, 0, NULL },
	{ "cm.private-data.rc", pass_private_data, RDMA_PS_TCP, NULL },
	{ "cm.private-data.ud", pass_private_data, RDMA_PS_UDP, NULL },
	{ "cm.private-data.limits.rc", exceed_private_data, RDMA_PS_TCP, NULL },
	{ "cm.private-data.limits.ud", exceed_private_data, RDMA_PS_UDP, NULL },
	{ "cm.reject.rc", reject, RDMA_PS_TCP, NULL },
	{ "cm.reject.ud", reject, RDMA_PS_UDP, NULL },
	{ "cm.no-listener.rc", find_no_listener, RDMA_PS_TCP, NULL },
	{ "cm.no-listener.ud", find_no_listener, RDMA_PS_UDP, NULL },
	{ "cm.request-destroyed", destroy_request, 0, NULL },
	{ "cm.synchronous", be_synchronous, 0, NULL },
	{ "cm.wrong-states", call_in_wrong_state, 0, NULL },
	{ "cm.clash.specific", clash, false, NULL },
	{ "cm.clash.wildcard", clash, true, NULL },
	{ "cm.migrate", migrate, 0, NULL },
	{ 0 },
};

/* rdma_set_option. */
#include <infiniband/sa.h>

#include "ids.h"

enum { CLIENT_TOS = 0x68, LISTENER_TOS = 0x28 };

static int set_byte(struct rdma_cm_id *id, int name, uint8_t value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

static int set_int(struct rdma_cm_id *id, int name, int value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

static void name_or_size_wrongly(int variant)
{
	(void)variant;
	int value = 1;
	client = new_id(RDMA_PS_TCP);
	say_result("level", rdma_set_option(client, 9, 0, &value, sizeof value));
	say_result("name", set_int(client, 99, 1));
	say_result("ib-name", rdma_set_option(client, RDMA_OPTION_IB, 0, &value, sizeof value));
	say_result("tos", set_int(client, RDMA_OPTION_ID_TOS, 1));
	say_result("reuseaddr", set_byte(client, RDMA_OPTION_ID_REUSEADDR, 1));
	say_result("afonly", set_byte(client, RDMA_OPTION_ID_AFONLY, 1));
	say_result("ack-timeout", set_int(client, RDMA_OPTION_ID_ACK_TIMEOUT, 1));
}

static void say_each_option(const char *state, struct rdma_cm_id *id)
{
	say("%s:", state);
	say_result("tos", set_byte(id, RDMA_OPTION_ID_TOS, CLIENT_TOS));
	say_result("reuse", set_int(id, RDMA_OPTION_ID_REUSEADDR, 1));
	say_result("no-reuse", set_int(id, RDMA_OPTION_ID_REUSEADDR, 0));
	say_result("afonly", set_int(id, RDMA_OPTION_ID_AFONLY, 1));
	say_result("ack-timeout", set_byte(id, RDMA_OPTION_ID_ACK_TIMEOUT, 16));
}

static void set_in_each_state(int space)
{
	say_each_option("idle", new_id(space));
	bind_listener(space);
	say_each_option("bound", listener);
	NEED(rdma_listen(listener, 0) == 0);
	say_each_option("listening", listener);
	prepare_client();
	say_each_option("routed", client);
	if (space == RDMA_PS_TCP) {
		establish();
		say_each_option("connected", client);
	}
}

static struct rdma_cm_id *reusing_id(void)
{
	struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
	NEED(set_int(id, RDMA_OPTION_ID_REUSEADDR, 1) == 0);
	return id;
}

static uint16_t free_port(void)
{
	bind_listener(RDMA_PS_TCP);
	uint16_t port = rdma_get_src_port(listener);
	destroy_id(listener);
	return port;
}

static void reuse_address(int is_port_named)
{
	struct rdma_cm_id *first = reusing_id(), *second = reusing_id();
	NEED(rdma_bind_addr(first, address_with(is_port_named ? free_port() : 0, false)) == 0);
	uint16_t port = rdma_get_src_port(first);
	say_result("both", rdma_bind_addr(second, address_with(port, false)));
	say_result("only-first", rdma_bind_addr(new_id(RDMA_PS_TCP), address_with(port, false)));
	say_result("listen-while-shared", rdma_listen(first, 0));
	destroy_id(second);
	say_result("listen-alone", rdma_listen(first, 0));
	say_result("beside-listener", rdma_bind_addr(reusing_id(), address_with(port, false)));
}

static void share_port_between_families(int is_only)
{
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6 };
	listener = new_id(RDMA_PS_TCP);
	client = new_id(RDMA_PS_TCP);
	NEED(set_int(listener, RDMA_OPTION_ID_AFONLY, is_only) == 0);
	say_result("ipv6", rdma_bind_addr(listener, (struct sockaddr *)&v6));
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = rdma_get_src_port(listener) };
	say_result("ipv4", rdma_bind_addr(client, (struct sockaddr *)&v4));
}

static void say_class(const char *who, const struct rdma_cm_id *id)
{
	say("%s:path=%#x,qp=%#x", who, id->route.num_paths ? id->route.path_rec->traffic_class : 0xfffU,
	    attributes_of(id->qp).ah_attr.grh.traffic_class);
}

enum { ON_CLIENT = 1, ON_LISTENER = 2, TOO_LATE = 4 };

static void mark_connection(int where)
{
	bind_listener(RDMA_PS_TCP);
	client = new_id(RDMA_PS_TCP);
	NEED(!(where & ON_LISTENER) || set_byte(listener, RDMA_OPTION_ID_TOS, LISTENER_TOS) == 0);
	NEED(!(where & ON_CLIENT) || set_byte(client, RDMA_OPTION_ID_TOS, CLIENT_TOS) == 0);
	NEED(rdma_listen(listener, 0) == 0);
	prepare_client();
	NEED(!(where & TOO_LATE) || set_byte(client, RDMA_OPTION_ID_TOS, CLIENT_TOS) == 0);
	establish();
	say_class("client", client);
	say_class("server", server);
}

static void set_ack_timeout(int variant)
{
	(void)variant;
	start_listener(RDMA_PS_TCP);
	prepare_client();
	say_result("client", set_byte(client, RDMA_OPTION_ID_ACK_TIMEOUT, 17));
	NEED(rdma_connect(client, NULL) == 0);
	take_request();
	say_result("server", set_byte(server, RDMA_OPTION_ID_ACK_TIMEOUT, 20));
	NEED(rdma_accept(server, NULL) == 0);
	take_event(client, RDMA_CM_EVENT_ESTABLISHED, false);
	say("timeouts=%u,%u", attributes_of(client->qp).timeout, attributes_of(server->qp).timeout);
}

static int set_path(uint32_t flags, size_t size)
{
	struct ibv_path_data entry = { .flags = flags,
		                       .path = { .dgid = client->route.addr.addr.ibaddr.dgid,
		                                 .sgid = client->route.addr.addr.ibaddr.sgid,
		                                 .tclass = CLIENT_TOS,
		                                 .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
		                                 .pkey = 0xffff,
		                                 .mtu = IBV_MTU_1024 } };
	return rdma_set_option(client, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &entry, size);
}

static void give_path(int is_right)
{
	enum {
		FLAGS = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		SIZE = sizeof(struct ibv_path_data)
	};
	client = new_id(RDMA_PS_TCP);
	say_result("idle", set_path(FLAGS, SIZE));
	resolve_address(client, 1);
	say_result("size", set_path(FLAGS, SIZE - 1));
	say_result("flags", set_path(IBV_PATH_FLAG_PRIMARY, SIZE));
	if (!is_right)
		return;
	say_result("right", set_path(FLAGS, SIZE));
	take_event(client, RDMA_CM_EVENT_ROUTE_RESOLVED, true);
	say("path=%#x", client->route.num_paths ? client->route.path_rec->traffic_class : 0xfffU);
	say_result("again", set_path(FLAGS, SIZE));
}

static const char client_rules[] = "On RoCE the client's type of service rules both ways; shunt0 obeys the listener's.";

const struct conformance_case option_cases[] = {
	{ "option.wrong-name-or-size", name_or_size_wrongly, 0, NULL },
	{ "option.states.rc", set_in_each_state, RDMA_PS_TCP, NULL },
	{ "option.states.ud", set_in_each_state, RDMA_PS_UDP, NULL },
	{ "option.reuseaddr.named-port", reuse_address, true, NULL },
	{ "option.reuseaddr.any-port", reuse_address, false, NULL },
	{ "option.afonly.on", share_port_between_families, true, NULL },
	{ "option.afonly.off", share_port_between_families, false, NULL },
	{ "option.tos.unset", mark_connection, 0, NULL },
	{ "option.tos.client", mark_connection, ON_CLIENT, NULL },
	{ "option.tos.listener", mark_connection, ON_LISTENER, client_rules },
	{ "option.tos.both", mark_connection, ON_CLIENT | ON_LISTENER, client_rules },
	{ "option.tos.too-late", mark_connection, TOO_LATE, NULL },
	{ "option.ack-timeout", set_ack_timeout, 0, NULL },
	{ "option.path.wrong", give_path, false, NULL },
	{ "option.path.right", give_path, true, NULL },
	{ 0 },
};

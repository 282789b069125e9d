#include "ids.h"

struct rdma_cm_id *listener, *client, *server;
struct rdma_cm_event latest;

struct rdma_cm_id *new_id(enum rdma_port_space space)
{
	/* They last as long as the case's process, and this keeps them from counting as leaks. */
	static struct rdma_cm_id *made[SMALL];
	static size_t count;
	struct rdma_event_channel *channel = rdma_create_event_channel();
	NEED(channel && count < SMALL && rdma_create_id(channel, &made[count], channel, space) == 0);
	return made[count++];
}

void destroy_id(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;
	NEED(rdma_destroy_id(id) == 0);
	rdma_destroy_event_channel(channel);
}

struct sockaddr *address_with(uint16_t port, bool is_wildcard)
{
	static struct sockaddr_storage address;
	address = is_wildcard ? (struct sockaddr_storage){ .ss_family = host_address.ss_family } : host_address;
	((struct sockaddr_in *)&address)->sin_port = port; /* which is where IPv6 has it too */
	return (struct sockaddr *)&address;
}

void bind_listener(enum rdma_port_space space)
{
	listener = new_id(space);
	NEED(rdma_bind_addr(listener, address_with(0, false)) == 0);
}

void start_listener(enum rdma_port_space space)
{
	bind_listener(space);
	NEED(rdma_listen(listener, 0) == 0);
}

void take_event(struct rdma_cm_id *id, enum rdma_cm_event_type expected, bool is_said)
{
	static char private_data[UINT8_MAX];
	struct rdma_cm_event *event;
	NEED(is_readable(id->channel->fd, TIMEOUT_MS) && rdma_get_cm_event(id->channel, &event) == 0);
	latest = *event;
	if (event->param.conn.private_data)
		memcpy(private_data, event->param.conn.private_data, event->param.conn.private_data_len);
	latest.param.conn.private_data = private_data;
	rdma_ack_cm_event(event);
	if (is_said || latest.event != expected)
		say("%s:%s,%d", id == client ? "client" : "server",
		    rdma_event_str(latest.event) + strlen("RDMA_CM_EVENT_"), latest.status);
}

void resolve_address(struct rdma_cm_id *id, uint16_t port)
{
	NEED(rdma_resolve_addr(id, NULL, address_with(port, false), TIMEOUT_MS) == 0);
	take_event(id, RDMA_CM_EVENT_ADDR_RESOLVED, false);
}

void resolve_route(struct rdma_cm_id *id)
{
	NEED(rdma_resolve_route(id, TIMEOUT_MS) == 0);
	take_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED, false);
}

void give_queue_pair(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr wanted = { .cap = { DEPTH, DEPTH, 1, 1, INLINE_MAX },
		                           .qp_type = id->qp_type,
		                           .sq_sig_all = 1 };
	NEED(rdma_create_qp(id, NULL, &wanted) == 0);
}

void prepare_client(void)
{
	client = client ? client : new_id(listener->ps);
	resolve_address(client, rdma_get_src_port(listener));
	resolve_route(client);
	give_queue_pair(client);
}

void take_request(void)
{
	take_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST, false);
	server = latest.id;
	give_queue_pair(server);
}

void establish(void)
{
	NEED(rdma_connect(client, NULL) == 0);
	take_request();
	NEED(rdma_accept(server, NULL) == 0);
	take_event(client, RDMA_CM_EVENT_ESTABLISHED, false);
	take_event(server, RDMA_CM_EVENT_ESTABLISHED, false);
}

/* Makes the endpoint's connections to peers, and verifies who is at the other end. A dialer sends its slot and a random
 * token. The listener dials back to that slot's port, on the host that the request came from, and asks whether the
 * token is that process's. Only then is the first connection accepted. */
#include <stdio.h>
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

enum { DIAL_MS = 10000 };

struct identity_message {
	char magic[4];
	uint8_t version, is_verification, type_of_service, zero;
	uint64_t slot, token;
};
static const char magic[4] = { 'v', 'e', 'r', 'b' };

/* The context of each connection of the endpoint. */
struct peer_connection {
	struct peer *peer; /* NULL until verified, and for a connection that only verifies */
	struct list in_peer;
	shunt_connection *connection;
	bool has_opened;
	shunt_connection *unverified; /* when dialing back: the incoming request that awaits the result */
	/* The rest is for a connection that this end dials. */
	struct in6_addr host;
	struct identity_message identity_message; /* holds the slot being dialed; ours replaces it in the copy sent */
	struct list in_pending_dials;
};

static struct list pending_dials;
static struct service_timer dial_timer;

void peer_hang_up(struct peer *peer, const char *why)
{
	list_for_each(node, &peer->connections) {
		shunt_connection *connection = container_of(node, struct peer_connection, in_peer)->connection;
		if (connection)
			connection_hang_up(connection, why);
	}
	adapter.may_have_events = true;
}

static void close_peer_connection(struct peer_connection *peer_connection, shunt_connection *connection,
                                  const char *why)
{
	struct peer *peer = peer_connection->peer;
	if (peer_connection->unverified)
		shunt_reject(peer_connection->unverified);
	if (peer && peer->connection == connection) {
		direct_access_end_loans();
		peer->connection = NULL;
	}
	if (peer)
		list_remove(&peer_connection->in_peer);
	if (peer && list_empty(&peer->connections))
		peer_lose(peer, why);
	else if (peer &&
	         peer_connection->has_opened) /* packets in flight are lost, so the other connection is useless */
		peer_hang_up(peer, "its other connection has ended");
	shunt_disconnect(connection);
	peer_release(peer);
	free(peer_connection);
}

static int dial(struct peer_connection *peer_connection)
{
	char uri[sizeof "shunt://" + ADDRESS_TEXT_MAX], text[ADDRESS_TEXT_MAX];
	uint16_t port = (uint16_t)(settings()->first_slot_port + peer_connection->identity_message.slot);
	union ip_address to = ip_address_unmapped((union ip_address){
		.v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = peer_connection->host } });
	struct identity_message identity_message = peer_connection->identity_message;
	identity_message.slot = adapter.slot;
	snprintf(uri, sizeof uri, "shunt://%s", address_text(&to.any, text));
	adapter.may_have_events = true;
	return shunt_connect(adapter.endpoint, uri, &identity_message, sizeof identity_message, 0, DIAL_MS,
	                     peer_connection, &peer_connection->connection);
}

/* Dialing needs the control lock, which must be taken before the adapter's, so it is done from a timer. */
static void start_pending_dials(struct service_timer *timer)
{
	(void)timer;
	adapter_enter_unbiased(NULL);
	list_for_each(node, &pending_dials) {
		struct peer_connection *peer_connection = container_of(node, struct peer_connection, in_pending_dials);
		list_remove(node);
		int error = dial(peer_connection);
		if (error)
			close_peer_connection(peer_connection, NULL, error_text(error));
	}
	adapter_leave();
}

void peer_connections_reset(void)
{
	list_init(&pending_dials);
	dial_timer.expired = start_pending_dials;
}

static struct peer_connection *queue_dial(const struct in6_addr *host, struct identity_message identity_message)
{
	struct peer_connection *peer_connection = malloc(sizeof *peer_connection);
	if (!peer_connection || service_timer_start(&dial_timer, 0) != 0) {
		free(peer_connection);
		return NULL;
	}
	*peer_connection = (struct peer_connection){ .host = *host, .identity_message = identity_message };
	memcpy(peer_connection->identity_message.magic, magic, sizeof magic);
	peer_connection->identity_message.version = ADAPTER_VERSION;
	list_append(&pending_dials, &peer_connection->in_pending_dials);
	return peer_connection;
}

bool peer_dial(struct peer *peer)
{
	struct peer_connection *peer_connection =
		sys_random(&peer->token, sizeof peer->token) != 0
			? NULL
			: queue_dial(&peer->host, (struct identity_message){ .slot = peer->slot,
	                                                                     .type_of_service = peer->type_of_service,
	                                                                     .token = peer->token });
	if (!peer_connection)
		return false;
	peer_connection->peer = peer;
	peer->references++;
	list_append(&peer->connections, &peer_connection->in_peer);
	peer->state = PEER_DIALING;
	return true;
}

static void take_request(const struct shunt_event *event)
{
	const union ip_address from = connection_peer_address(event->connection);
	const struct in6_addr host = host_of_address(&from);
	struct identity_message identity_message = { .version = 0 };
	struct peer_connection *peer_connection = NULL;
	memcpy(&identity_message, event->data, min_size(event->size, sizeof identity_message));
	if (memcmp(identity_message.magic, magic, sizeof magic) != 0 || identity_message.version != ADAPTER_VERSION ||
	    identity_message.slot >= ADAPTER_SLOTS) {
		log_line(LOG_WARN, "shunt0: rejected a peer that is not a software device of version %d",
		         ADAPTER_VERSION);
	} else if (!identity_message.is_verification) {

		identity_message.is_verification = true;
		if ((peer_connection = queue_dial(&host, identity_message)))
			peer_connection->unverified = event->connection;
	} else if (peer_was_dialed_with(host_is_this(&host), (uint32_t)identity_message.slot, identity_message.token) &&
	           (peer_connection = calloc(1, sizeof *peer_connection))) {
		shunt_accept(event->connection, peer_connection);
	}
	if (!peer_connection)
		shunt_reject(event->connection);
}

static void accept_verified(struct peer_connection *asking)
{
	struct peer_connection *peer_connection = calloc(1, sizeof *peer_connection);
	if (!peer_connection ||
	    !(peer_connection->peer = peer_hold(&asking->host, (uint32_t)asking->identity_message.slot,
	                                        asking->identity_message.type_of_service))) {
		free(peer_connection);
		return;
	}
	list_append(&peer_connection->peer->connections, &peer_connection->in_peer);
	peer_connection->connection = asking->unverified;
	shunt_accept(asking->unverified, peer_connection);
	asking->unverified = NULL;
}

static void take_packet(struct peer *peer, const char *bytes, size_t size)
{
	if (unlikely(size > 0 && *bytes == PACKET_MANAGER))
		peer_manager->take_packet(peer, bytes, size);
	else if (likely(size >= sizeof(struct packet)))
		queue_pairs_take_packet(peer, (const struct packet *)(const void *)bytes, bytes + sizeof(struct packet),
		                        size - sizeof(struct packet));
}

static void take_status_event(struct peer_connection *peer_connection, const struct shunt_event *event)
{
	bool has_opened = event->type == SHUNT_EVENT_CONNECTED && event->status == 0;
	if (event->type == SHUNT_EVENT_DONE && peer_connection->peer) {
		peer_has_room(peer_connection->peer);
	} else if (has_opened && peer_connection->peer) {
		peer_connection->has_opened = true;
		peer_open(peer_connection->peer, event->connection);
	} else if (has_opened && peer_connection->unverified) {
		accept_verified(peer_connection);
		close_peer_connection(peer_connection, event->connection, NULL);
	} else if (!has_opened && (event->type == SHUNT_EVENT_CONNECTED || event->type == SHUNT_EVENT_CLOSED)) {
		if (peer_connection->peer)
			ack_take_final_value(peer_connection->peer, connection_peer_final_value(event->connection));
		close_peer_connection(peer_connection, event->connection, shunt_reason(event->connection));
	}
}

void peer_connections_take_event(struct shunt_event *event)
{
	/* A DONE event has the send's context, and may come after the peer_connection has been freed. */
	struct peer_connection *peer_connection =
		unlikely(event->type == SHUNT_EVENT_DONE) ? connection_context(event->connection) : event->context;
	if (likely(event->type == SHUNT_EVENT_MESSAGE && peer_connection->peer))
		take_packet(peer_connection->peer, event->data, event->size);
	else if (event->type == SHUNT_EVENT_REQUEST)
		take_request(event);
	else if (peer_connection)
		take_status_event(peer_connection, event);
	shunt_release(event);
}

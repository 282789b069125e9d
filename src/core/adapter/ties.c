/* The endpoint's connections. A dialer says its slot and a token. The listener dials that slot's port, on the host that
 * the call came from, and asks whether the token is its own. Only then is the first call accepted. */
#include <stdio.h>
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

enum { DIAL_MS = 10000 };

struct identity_message {
	char magic[4];
	uint8_t version, asks_to_vouch, type_of_service, zero;
	uint64_t slot, token;
};
static const char magic[4] = { 'v', 'e', 'r', 'b' };

/* A connection's context. */
struct tie {
	struct peer *peer; /* once it is believed */
	struct list in_peer;
	shunt_connection *connection;
	bool has_opened;
	shunt_connection *doubted; /* of a call that asks to vouch: the request that waits for the answer */
	/* Of a call. */
	struct in6_addr host;
	struct identity_message identity_message; /* with the callee's slot */
	struct list in_calls;
};

static struct list wanted_calls;
static struct service_timer dial_timer;

void ties_hang_up(struct peer *peer, const char *why)
{
	list_for_each(node, &peer->ties) {
		shunt_connection *connection = container_of(node, struct tie, in_peer)->connection;
		if (connection)
			connection_hang_up(connection, why);
	}
	adapter.may_have_events = true;
}

static void untie(struct tie *tie, shunt_connection *connection, const char *why)
{
	struct peer *peer = tie->peer;
	if (tie->doubted)
		shunt_reject(tie->doubted);
	if (peer && peer->connection == connection)
		peer->connection = NULL;
	if (peer)
		list_remove(&tie->in_peer);
	if (peer && list_empty(&peer->ties))
		peer_lose(peer, why);
	else if (peer && tie->has_opened) /* what was on its way is lost, so the other is of no use */
		ties_hang_up(peer, "its other connection has ended");
	shunt_disconnect(connection);
	peer_release(peer);
	free(tie);
}

static int call(struct tie *tie)
{
	char uri[sizeof "shunt://" + ADDRESS_TEXT_MAX], text[ADDRESS_TEXT_MAX];
	uint16_t port = (uint16_t)(settings()->first_slot_port + tie->identity_message.slot);
	union ip_address to = ip_address_unmapped((union ip_address){
		.v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = tie->host } });
	struct identity_message identity_message = tie->identity_message;
	identity_message.slot = adapter.slot;
	snprintf(uri, sizeof uri, "shunt://%s", address_text(&to.any, text));
	adapter.may_have_events = true;
	return shunt_connect(adapter.endpoint, uri, &identity_message, sizeof identity_message, 0, DIAL_MS, tie,
	                     &tie->connection);
}

/* Dialing needs the control lock, which ranks above ours. */
static void make_wanted_calls(struct service_timer *timer)
{
	(void)timer;
	adapter_enter_unbiased(NULL);
	list_for_each(node, &wanted_calls) {
		struct tie *tie = container_of(node, struct tie, in_calls);
		list_remove(node);
		int error = call(tie);
		if (error)
			untie(tie, NULL, error_text(error));
	}
	adapter_leave();
}

void ties_reset(void)
{
	list_init(&wanted_calls);
	dial_timer.expired = make_wanted_calls;
}

static struct tie *want_call(const struct in6_addr *host, struct identity_message identity_message)
{
	struct tie *tie = malloc(sizeof *tie);
	if (!tie || service_timer_start(&dial_timer, 0) != 0) {
		free(tie);
		return NULL;
	}
	*tie = (struct tie){ .host = *host, .identity_message = identity_message };
	memcpy(tie->identity_message.magic, magic, sizeof magic);
	tie->identity_message.version = ADAPTER_VERSION;
	list_append(&wanted_calls, &tie->in_calls);
	return tie;
}

bool tie_dial(struct peer *peer)
{
	struct tie *tie =
		sys_random(&peer->token, sizeof peer->token) != 0
			? NULL
			: want_call(&peer->host, (struct identity_message){ .slot = peer->slot,
	                                                                    .type_of_service = peer->type_of_service,
	                                                                    .token = peer->token });
	if (!tie)
		return false;
	tie->peer = peer;
	peer->references++;
	list_append(&peer->ties, &tie->in_peer);
	peer->state = PEER_DIALING;
	return true;
}

static void take_request(const struct shunt_event *event)
{
	const union ip_address from = connection_peer_address(event->connection);
	const struct in6_addr host = host_of_address(&from);
	struct identity_message identity_message = { .version = 0 };
	struct tie *tie = NULL;
	memcpy(&identity_message, event->data, min_size(event->size, sizeof identity_message));
	if (memcmp(identity_message.magic, magic, sizeof magic) != 0 || identity_message.version != ADAPTER_VERSION ||
	    identity_message.slot >= ADAPTER_SLOTS) {
		log_line(LOG_WARN, "shunt0: rejected a peer that is not a software device of version %d",
		         ADAPTER_VERSION);
	} else if (!identity_message.asks_to_vouch) {

		identity_message.asks_to_vouch = true;
		if ((tie = want_call(&host, identity_message)))
			tie->doubted = event->connection;
	} else if (peer_was_dialed_with(host_is_this(&host), (uint32_t)identity_message.slot, identity_message.token) &&
	           (tie = calloc(1, sizeof *tie))) {
		shunt_accept(event->connection, tie);
	}
	if (!tie)
		shunt_reject(event->connection);
}

static void believe(struct tie *asking)
{
	struct tie *tie = calloc(1, sizeof *tie);
	if (!tie || !(tie->peer = peer_hold(&asking->host, (uint32_t)asking->identity_message.slot,
	                                    asking->identity_message.type_of_service))) {
		free(tie);
		return;
	}
	list_append(&tie->peer->ties, &tie->in_peer);
	tie->connection = asking->doubted;
	shunt_accept(asking->doubted, tie);
	asking->doubted = NULL;
}

static void take_packet(struct peer *peer, const char *bytes, size_t size)
{
	if (unlikely(size > 0 && *bytes == PACKET_MANAGER))
		peer_manager->take_packet(peer, bytes, size);
	else if (likely(size >= sizeof(struct packet)))
		queue_pairs_take_packet(peer, (const struct packet *)(const void *)bytes, bytes + sizeof(struct packet),
		                        size - sizeof(struct packet));
}

static void take_news(struct tie *tie, const struct shunt_event *event)
{
	bool has_opened = event->type == SHUNT_EVENT_CONNECTED && event->status == 0;
	if (event->type == SHUNT_EVENT_DONE && tie->peer) {
		peer_has_room(tie->peer);
	} else if (has_opened && tie->peer) {
		tie->has_opened = true;
		peer_open(tie->peer, event->connection);
	} else if (has_opened && tie->doubted) {
		believe(tie);
		untie(tie, event->connection, NULL);
	} else if (!has_opened && (event->type == SHUNT_EVENT_CONNECTED || event->type == SHUNT_EVENT_CLOSED)) {
		if (tie->peer)
			ack_take_last_word(tie->peer, connection_peer_last_word(event->connection));
		untie(tie, event->connection, shunt_reason(event->connection));
	}
}

void ties_take_event(struct shunt_event *event)
{
	/* A send's event may come after its tie has gone. */
	struct tie *tie =
		unlikely(event->type == SHUNT_EVENT_DONE) ? connection_context(event->connection) : event->context;
	if (likely(event->type == SHUNT_EVENT_MESSAGE && tie->peer))
		take_packet(tie->peer, event->data, event->size);
	else if (event->type == SHUNT_EVENT_REQUEST)
		take_request(event);
	else if (tie)
		take_news(tie, event);
	shunt_release(event);
}

/* The messages that connection managers exchange, each in one adapter packet. ADAPTER_VERSION covers their format.
 *
 *   active side: REQUEST >   < REPLY   READY >   ...   either side: DISCONNECT
 *
 * A datagram lookup ends at the reply. Until READY, either end may REJECT. */
#pragma once

#include <infiniband/verbs.h>

enum cm_message_kind {
	MESSAGE_REQUEST = 1,
	MESSAGE_REPLY,
	MESSAGE_READY,
	MESSAGE_REJECT,
	MESSAGE_BUSY, /* the listener's backlog is full: ask again */
	MESSAGE_DISCONNECT,
};

/* InfiniBand's numbers, which programs see as an event's status. */
enum reject_reason { REJECT_GAVE_UP = 4, REJECT_NO_LISTENER = 8, REJECT_BY_PROGRAM = 28, REJECT_ECE = 35 };
enum { LOOKUP_NO_LISTENER = 1, LOOKUP_REFUSED = 2 };

enum {
	REQUEST_DATA = 56,
	REPLY_DATA = 196,
	REJECT_DATA = 148,
	LOOKUP_DATA = 180,
	LOOKUP_ANSWER_DATA = 136,
	CM_PRIVATE_DATA_MAX = REPLY_DATA,
	RETRIES_MAX = 7,
};

/* One end's connection parameters. */
struct cm_parameters {
	uint32_t qp_number, first_sequence;
	uint32_t ece_vendor, ece_options;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
	uint8_t flow_control, has_srq, zero[2];
};

struct message {
	uint8_t type, kind, reason, zero;
	uint32_t to, from; /* ids; `to` is 0 until the connector has had a reply */
	struct cm_parameters cm_parameters;
	/* The fields from here to to_address are used only in a request. The ports are in network order. */
	uint16_t space, from_port, to_port;
	uint8_t qp_type, is_ipv6, type_of_service, service_level, mtu, zero_too;
	struct in6_addr from_address, to_address;
	uint8_t data[CM_PRIVATE_DATA_MAX];
};

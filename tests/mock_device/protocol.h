/* What the stand-in for rdma-core (library/) and the mock device (device/) say to each other. Each process has one
 * socket to the device, so its commands keep their order. Objects are named by handles, which also serve as keys and
 * queue pair numbers: they are as easy to guess as a real device's. */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/un.h>

#define DEVICE_SOCKET ((struct sockaddr_un){ AF_UNIX, "\0mock-rdma-device" })
#define DEVICE_NAME "mock0"
/* The device's variable for its programs, set if it speaks iWARP. */
#define IWARP_VARIABLE "MOCK_DEVICE_IWARP"
/* If this variable is set, rdma_connect blocks until the file that it names exists. */
#define CONNECT_GATE_VARIABLE "MOCK_DEVICE_CONNECT_GATE"
/* Resolving this address never ends. */
#define SILENT_ADDRESS "192.0.2.99"

enum { INLINE_MAX = 256, RECEIVES_AT_ONCE = 32, PRIVATE_MAX = 56, QUEUE_MAX = 8192 };

enum command_kind {
	HELLO, /* brings the process's /proc/self/mem */
	CREATE_DOMAIN,
	CREATE_REGION,
	CREATE_CHANNEL,     /* brings the writing end of a pipe */
	CREATE_COMPLETIONS, /* brings a memfd that holds a struct completion_ring */
	CREATE_PAIR,
	CREATE_ID,
	DESTROY,
	MODIFY_PAIR,
	BIND,
	RESOLVE_ADDRESS,
	RESOLVE_ROUTE,
	LISTEN,
	CONNECT,
	ACCEPT,
	REJECT,
	ESTABLISH,
	NOTIFY,
	DISCONNECT,
	POST_SEND, /* this and the next get no reply */
	POST_RECEIVES,
};

union any_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct offer {
	uint32_t pair;
	uint8_t responder_resources, initiator_depth, size, data[PRIVATE_MAX];
};

struct send_request {
	struct ibv_send_wr request; /* its pointers mean nothing to the device */
	struct ibv_sge local;
	char inline_bytes[INLINE_MAX];
};

struct receive_request {
	uint64_t id;
	struct ibv_sge local;
};

struct command {
	enum command_kind kind;
	uint32_t handle; /* the object acted on, or the new object's domain or channel */
	uint32_t number; /* access rights, a size, a state, a count or a flag */
	union {
		struct {
			uint64_t address, size;
		} region;
		struct {
			uint32_t send_completions, receive_completions;
			struct ibv_qp_cap limits;
			bool is_datagram, signals_all;
		} pair;
		uint64_t cookie; /* what a completion queue's events carry */
		struct {
			union any_address own, peer;
		} route;
		struct offer offer;
		struct send_request send;
		struct receive_request receives[RECEIVES_AT_ONCE];
	};
};

struct reply {
	int result; /* a handle, 0, or a negative errno */
	union any_address own;
};

struct connection_event {
	enum rdma_cm_event_type type;
	int status;
	uint32_t id, listener;
	union any_address own, peer;
	struct offer offer;
};

/* All accesses are sequentially consistent: the device adds and then reads is_armed, and a program arms and then reads
 * `added`, so one of them sees the other. */
struct completion_ring {
	_Atomic uint32_t added, polled;
	atomic_bool is_armed;
	struct ibv_wc entries[];
};

/* In the stand-in, for tests: the bytes that would count against this process's locked-memory limit. */
size_t mock_pinned_bytes(void);
/* Likewise: the connection manager's ids that this process has not destroyed. */
size_t mock_open_ids(void);

static inline size_t ring_size(uint32_t entries)
{
	return sizeof(struct completion_ring) + entries * sizeof(struct ibv_wc);
}

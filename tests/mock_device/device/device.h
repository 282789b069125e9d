/* The mock device: one thread that owns every object, and reaches its programs' memory through /proc/PID/mem. Like
 * hardware, it goes on working while a program is stopped. */
#pragma once

#include "mock_device/protocol.h"

struct process {
	int socket, memory;
};

struct work;
struct posted_receive;

struct object {
	enum command_kind kind;  /* the command that made it */
	uint32_t handle, parent; /* the parent is its domain or channel */
	struct process *owner;
	unsigned children;
	union {
		struct {
			uint64_t address, size;
			uint32_t rights;
		} region;
		int pipe;
		struct {
			struct completion_ring *ring;
			uint32_t size;
			uint64_t cookie;
		} completions;
		struct {
			uint32_t send_completions, receive_completions, peer, sends, receives;
			struct ibv_qp_cap limits;
			enum ibv_qp_state state;
			bool is_datagram, signals_all, is_busy;
			struct work *first, *last;
			struct posted_receive *first_receive, *last_receive;
			uint32_t id;
			bool is_closing; /* on iWARP: it disconnects once all has landed */
		} pair;
		struct {
			enum { IDLE, LISTENING, CONNECTING, REQUESTED, ACCEPTED, CONNECTED, ENDED } state;
			union any_address own, remote;
			uint32_t peer, pair;
			bool is_one_family;
			int tcp_port; /* on iWARP, the socket that holds a listener's port; else 0 */
		} id;
	};
};

/* main.c */
extern bool is_iwarp;
extern uint64_t delay_ns, requests_carried;
/* Reports a use that hardware would punish, and makes the run fail. */
void complain(const char *what);

/* host.c. Enters namespaces in which the device shows in /dev and /sys, and 192.0.2.0/24 is local. */
bool enter_mock_host(void);

/* objects.c */
extern uint32_t handles_used;
struct object *object_new(enum command_kind kind, struct process *owner, uint32_t parent);
/* NULL unless the handle names an object of that kind. */
struct object *object_find(uint32_t handle, enum command_kind kind);
/* `fd` came with the command, or is -1. */
struct reply obey(struct process *process, const struct command *command, int fd);
void destroy_all_of(const struct process *process);

/* queues.c */
void post_send(struct object *pair, const struct send_request *send);
void post_receive(struct object *pair, struct receive_request receive);
/* Moves the queue pair to the error state, and flushes its queues. */
void fail_pair(struct object *pair);
/* Does all the work that is due. Returns the nanoseconds until more may be, or -1. */
int64_t run_queues(void);

/* connections.c */
int obey_for_id(struct object *id, const struct command *command);
void end_connection(struct object *id);
/* Ends the connection that uses this queue pair, if there is one. */
void end_connection_of(const struct object *pair);

/* An end is a device context with one object of each kind. Most cases send from `a` to `b`. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <string.h>

#include "cases.h"

/* How long to wait for what should happen, and for what should not. */
enum { TIMEOUT_MS = 10000, QUIET_MS = 40 };
enum { MEMORY_SIZE = 256 * 1024, DEPTH = 16, LIST_MAX = 4, INLINE_MAX = 64, GRH_SIZE = 40, SMALL = 64 };
enum { QKEY = 0x1234, IMMEDIATE = 0x11223344, FIRST_PSN = 0xfffffe, FOR_EVER = 7 };
enum { REMOTE_RIGHTS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };
enum { ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS };

/* Zeroes give a reliable queue pair that allows everything, and waits for ever for a receive. */
struct shape {
	enum ibv_qp_type type;
	int cq_size;
	bool has_srq, is_extended, signals_all;
	bool gives_up; /* on a peer that has no receive, or does not answer */
};

struct end {
	const char *name;
	struct shape shape;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_cq_ex *extended_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_cap granted;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
	uint32_t number;
	unsigned char *bytes;
};
extern struct end a, b;

/* A request and its scatter list. Posting it joins the two. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge list[LIST_MAX];
};

/* A change of state, with just the attributes that it requires. */
struct step {
	struct ibv_qp_attr attributes;
	int mask;
};

/* ends.c */

extern struct sockaddr_storage host_address;
bool set_host_address(const char *text);
struct ibv_ah_attr ah_attr_to_host(struct ibv_context *context);

/* Opens an end, whose queue pair is left in RESET. */
void open_end(struct end *end, struct shape shape);
void close_end(struct end *end);
struct ibv_qp_init_attr wanted_by(const struct end *end);
struct step step_to(const struct end *end, enum ibv_qp_state state, uint32_t peer);
int take_step(struct end *end, struct step step);
int set_state(struct end *end, enum ibv_qp_state state);
/* Takes the queue pair from RESET through each state up to `last`. */
void advance(struct end *end, enum ibv_qp_state last, uint32_t peer);
/* Opens `a` and `b`, and connects them in RTS. */
void open_both(struct shape shape);
struct ibv_qp_attr attributes_of(struct ibv_qp *qp);

/* A signalled request between the start of one end's memory and the start of the other's. */
struct work work_of(const struct end *from, const struct end *to, enum ibv_wr_opcode opcode, uint32_t size, int id);
struct ibv_sge entry_of(const struct end *end, size_t offset, uint32_t size);
int try_post(struct end *end, struct work work);
void post(struct end *end, struct work work);
int try_receive(struct end *end, struct ibv_sge *list, int count, int id);
void receive(struct end *end, uint32_t size, int id);
bool await_completion(struct end *end, struct ibv_wc *out, int timeout_ms);
/* Posts the request and waits for its success. */
void perform(struct end *end, struct work work);
bool is_readable(int fd, int timeout_ms);
void rest(int milliseconds);
/* Whether that part of its memory is as it was at first. */
bool is_untouched(const struct end *end, size_t from, size_t to);

/* words.c */

const char *state_name(enum ibv_qp_state state);
void say_completion(const struct end *end, const struct ibv_wc *completion);
/* Waits for `count` completions and prints them. Returns the last. */
struct ibv_wc say_completions(struct end *end, int count);
void say_strays(struct end *end);
void say_state(const struct end *end);
void say_event(struct end *end, int timeout_ms);

/* Probes show what only shunt0 does. They print in the words of the conformance program, whose parts they use. */
#pragma once

#include "../conformance/ids.h"

extern const struct conformance_case promise_probes[], feature_probes[], misuse_probes[], lifetime_probes[];

/* A process's queue pair and memory, as it tells the other. */
struct qp_info {
	uint64_t address;
	uint32_t number, key;
};

/* processes.c */

extern pid_t child;
/* Forks. Returns true in the child. */
bool split(void);
struct qp_info exchange_qp_info(const struct end *end);
void barrier(void);
struct qp_info connect_to_other(struct end *end);
/* A request from `a` to the other process's memory. */
struct work access_to(struct qp_info qp_info, enum ibv_wr_opcode opcode, uint32_t size);

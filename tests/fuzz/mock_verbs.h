/* An RDMA device with one queue pair, in place of rdma-core. It refuses what a real one would: a full queue, or memory
 * that is not registered. A request's bytes are read only when it is carried out, so reusing them too soon shows. */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

struct mock_request {
	struct ibv_send_wr wr;
	const char *bytes;
	uint32_t size;
};

/* Returns an id with a route to a new device. */
struct rdma_cm_id *mock_open(bool is_iwarp);
/* Checks that nothing is left registered or open. */
void mock_check_closed(void);

/* Takes the oldest request, which then completes with that status. Returns false if there is none. */
bool mock_carry_out(enum ibv_wc_status status, struct mock_request *out);
/* Returns the memory at that address, or NULL unless the peer may write there. */
char *mock_exposed(uint64_t address, uint32_t key, size_t size);
bool mock_has_receive(void);
/* Takes a receive. */
void mock_deliver(uint32_t word, bool is_whole);

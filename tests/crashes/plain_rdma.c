/* The crash campaign for plain sockets over RDMA. tests/rdma/test_crashes.py runs it, with SHUNT_RDMA_PEERS set, and
 * with a SHUNT_TEST_ADDRESS that this host reaches from another of its addresses. */
#include "crashes/campaign/stream_face.h"
#include "support/suite.h"

/* A listener refuses RDMA if its process forks before it first waits, so a round with an early fork may use TCP. */
static bool forks_early(const struct part *part)
{
	return part->disturbance == FORKED && part->moment < 0;
}

/* SHUNT_PATH leaves shared memory out, so bytes that TCP did not carry came over RDMA. */
static bool is_on_path(struct role *role, size_t received)
{
	bool is_over_rdma = received > 0 && tcp_bytes_received(role->fd) == 0;
	assert_true(is_over_rdma || forks_early(role->part) || forks_early(role->peers_part));
	return is_over_rdma;
}

int main(int argc, char **argv)
{
	struct face face = stream_face();
	face.name = "plain sockets over RDMA";
	face.full_rounds = 1500;
	face.last_disturbance = REPLACED; /* a connection stays with the process that made it */
	face.loses_nothing = false;
	face.opens_device = true;
	face.keeps.other_descriptors = 3; /* two of a thread that has slept in poll, and the epoll sets' doorbell */
	face.is_on_path = is_on_path;
	return run_campaign(&face, argc, argv);
}

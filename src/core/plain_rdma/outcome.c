/* Explaining, in the log and the report, why a connection did not go over RDMA. */
#include "core/plain_rdma/plain_rdma.h"

void outcome_explain(enum obstacle obstacle, enum side side, char reason[REASON_MAX])
{
	struct choice choice = { 0 };
	choice_block(&choice, PATH_SHM, OBSTACLE_OTHER_HOST, side);
	choice_block(&choice, PATH_RDMA, obstacle, side);
	choice_explain(&choice, side, reason);
}

static enum rdma_failure fallback_for(enum obstacle obstacle)
{
	switch (obstacle) {
	case OBSTACLE_NO_RDMA:
	case OBSTACLE_NO_RDMA_LIBRARY:
	case OBSTACLE_PORT_DOWN:
	case OBSTACLE_NO_PERMISSION:
		return RDMA_FAILURE_NO_DEVICE;
	case OBSTACLE_IWARP_NEEDS_HELLO:
		return RDMA_FAILURE_IWARP;
	case OBSTACLE_RDMA_REFUSED:
		return RDMA_FAILURE_REFUSED;
	case OBSTACLE_NO_ROUTE:
	case OBSTACLE_NO_ANSWER:
		return RDMA_FAILURE_UNREACHED;
	default:
		return RDMA_FAILURE_RESOURCES;
	}
}

void outcome_fell_back(int fd, const union ip_address *peer, enum obstacle obstacle)
{
	char text[ADDRESS_TEXT_MAX], reason[REASON_MAX];
	ordinary_record_fallback(fd, fallback_for(obstacle));
	outcome_explain(obstacle, SIDE_DIALER, reason);
	log_line(LOG_INFO, "connecting to %s path=tcp (%s)", address_text(&peer->any, text), reason);
}

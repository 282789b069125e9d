/* Posting to a send queue, in a way that also works after the process has changed its credentials. */
#pragma once

#include "paths/rdma/library.h"

/* Has Soft-RoCE start on the requests in a send queue. Returns 0 or a positive errno. */
int soft_roce_start_sending(struct ibv_qp *queue_pair);

/* As ibv_post_send. Soft-RoCE's library queues the requests, and then tells the kernel by write(2), which the kernel
 * refuses once the credentials have changed. */
static inline int post_requests(struct ibv_qp *queue_pair, struct ibv_send_wr *requests)
{
	struct ibv_send_wr *refused = NULL;
	int error = ibv_post_send(queue_pair, requests, &refused);
	return error == EACCES && !refused ? soft_roce_start_sending(queue_pair) : error;
}

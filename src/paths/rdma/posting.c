#include "paths/rdma/posting.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "base/bytes.h"
#include "base/sys.h"

/* Sends the command that the library would have written: a post of no requests. It goes by the ioctl that libibverbs
 * uses for its other commands, which does not depend on who opened the device. */
int soft_roce_start_sending(struct ibv_qp *queue_pair)
{
	struct ib_uverbs_post_send_resp response;
	const struct ib_uverbs_post_send command = { .response = (uintptr_t)&response,
		                                     .qp_handle = queue_pair->handle,
		                                     .wqe_size = sizeof(struct ib_uverbs_send_wr) };
	const struct ib_uverbs_attr attributes[] = {
		{ .attr_id = UVERBS_ATTR_WRITE_CMD, .len = sizeof(uint64_t), .data = IB_USER_VERBS_CMD_POST_SEND },
		{ .attr_id = UVERBS_ATTR_CORE_IN, .len = sizeof command, .data = (uintptr_t)&command },
		{ .attr_id = UVERBS_ATTR_CORE_OUT, .len = sizeof response, .data = (uintptr_t)&response },
	};
	_Alignas(uint64_t) char message[sizeof(struct ib_uverbs_ioctl_hdr) + sizeof attributes];
	const struct ib_uverbs_ioctl_hdr header = { .length = sizeof message,
		                                    .object_id = UVERBS_OBJECT_DEVICE,
		                                    .method_id = UVERBS_METHOD_INVOKE_WRITE,
		                                    .num_attrs = COUNT_OF(attributes),
		                                    .driver_id = RDMA_DRIVER_RXE };
	memcpy(message, &header, sizeof header);
	memcpy(message + sizeof header, attributes, sizeof attributes);
	return -sys(SYS_ioctl, queue_pair->context->cmd_fd, RDMA_VERBS_IOCTL, message);
}

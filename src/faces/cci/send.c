/* cci_send and cci_sendv. */
#include "faces/cci/operation.h"

int cci_send(cci_connection_t *connection, const void *msg_ptr, uint32_t msg_len, const void *context, int flags)
{
	if (!connection || (msg_len && !msg_ptr))
		return CCI_EINVAL;
	if (msg_len > connection->max_send_size)
		return CCI_EMSGSIZE;
	return operation_status(
		shunt_send(core_connection(connection), msg_ptr, msg_len, (void *)context, completion_flags(flags)));
}

static int check_pieces(const struct iovec *pieces, uint32_t count, size_t room)
{
	for (uint32_t i = 0; i < count; i++) {
		if (pieces[i].iov_len && !pieces[i].iov_base)
			return CCI_EINVAL;
		if (pieces[i].iov_len > room)
			return CCI_EMSGSIZE;
		room -= pieces[i].iov_len;
	}
	return CCI_SUCCESS;
}

int cci_sendv(cci_connection_t *connection, const struct iovec *data, uint32_t iovcnt, const void *context, int flags)
{
	if (!connection || (iovcnt && !data))
		return CCI_EINVAL;
	int status = check_pieces(data, iovcnt, connection->max_send_size);
	if (status != CCI_SUCCESS)
		return status;
	return operation_status(
		shunt_sendv(core_connection(connection), data, iovcnt, (void *)context, completion_flags(flags)));
}

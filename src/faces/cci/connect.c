/* The calls that begin and end a connection. */
#include <limits.h>

#include "faces/cci/connection.h"
#include "faces/cci/event.h"
#include "faces/cci/status.h"
#include "faces/cci/uri.h"

_Static_assert(CCI_CONN_REQ_LEN == SHUNT_PAYLOAD_MAX, "a request's payload passes through as it is");

static const unsigned flags_for[] = {
	[CCI_CONN_ATTR_RO] = 0,
	[CCI_CONN_ATTR_RU] = SHUNT_UNORDERED,
	[CCI_CONN_ATTR_UU] = SHUNT_UNRELIABLE,
};

/* Converts a time-out to milliseconds, rounding up. Returns -1 (none) for NULL, for zero, as with CCI's other
 * time-outs, and for a time too long for an int. */
static int milliseconds(const struct timeval *timeout)
{
	if (!timeout || timeout->tv_sec > INT_MAX || timeout->tv_usec > INT_MAX)
		return -1;
	int64_t total = (int64_t)timeout->tv_sec * 1000 + ((int64_t)timeout->tv_usec + 999) / 1000;
	return total == 0 || total > INT_MAX ? -1 : (int)total;
}

int cci_connect(cci_endpoint_t *endpoint, const char *server_uri, const void *data_ptr, uint32_t data_len,
                cci_conn_attribute_t attribute, const void *context, int flags, const struct timeval *timeout)
{
	char uri[CORE_URI_MAX];
	shunt_connection *core;
	(void)flags;
	if (!endpoint || !server_uri || (data_len && !data_ptr) || data_len > CCI_CONN_REQ_LEN)
		return CCI_EINVAL;
	if (attribute == CCI_CONN_ATTR_UU_MC_TX || attribute == CCI_CONN_ATTR_UU_MC_RX)
		return CCI_ERR_NOT_IMPLEMENTED;
	if ((unsigned)attribute > CCI_CONN_ATTR_UU || (timeout && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
		return CCI_EINVAL;
	if (!uri_for_core(server_uri, uri))
		return CCI_EINVAL;
	struct connection *connection = connection_new(endpoint_of(endpoint), attribute, context);
	if (!connection)
		return CCI_ENOMEM;
	int error = shunt_connect(endpoint_of(endpoint)->core, uri, data_ptr, data_len, flags_for[attribute],
	                          milliseconds(timeout), connection, &core);
	if (error)
		connection_discard(connection);
	return call_status(error);
}

int cci_accept(cci_event_t *conn_req, const void *context)
{
	if (!conn_req || !event_of(conn_req)->request_endpoint)
		return CCI_EINVAL;
	struct connection *connection =
		connection_new(event_of(conn_req)->request_endpoint, conn_req->request.attribute, context);
	if (!connection)
		return CCI_ENOMEM;
	connection->accepted = true;
	int error = shunt_accept(core_event(conn_req)->connection, connection);
	if (error)
		connection_discard(connection);
	else
		event_of(conn_req)->request_endpoint = NULL;
	return call_status(error);
}

int cci_reject(cci_event_t *conn_req)
{
	if (!conn_req || !event_of(conn_req)->request_endpoint)
		return CCI_EINVAL;
	event_of(conn_req)->request_endpoint = NULL;
	return call_status(shunt_reject(core_event(conn_req)->connection));
}

int cci_disconnect(cci_connection_t *connection)
{
	if (!connection)
		return CCI_EINVAL;
	shunt_disconnect(core_connection(connection));
	return CCI_SUCCESS;
}

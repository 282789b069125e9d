/* <cci/shunt.h>: which path a connection took, and why. */
#include <cci/shunt.h>

#include "faces/cci/connection.h"
#include "faces/cci/event.h"

const char *cci_shunt_path(cci_connection_t *connection)
{
	return connection ? shunt_path(core_connection(connection)) : "";
}

const char *cci_shunt_reason(cci_connection_t *connection)
{
	return connection ? shunt_reason(core_connection(connection)) : "";
}

const char *cci_shunt_event_reason(cci_event_t *event)
{
	return event ? shunt_reason(core_event(event)->connection) : "";
}

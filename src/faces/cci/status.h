/* Translates the core's negative errno values to CCI's statuses. One errno can mean different things in different
 * calls, so there is a function for each kind of call. */
#pragma once

#include <cci.h>

/* The status of a call that is not a send or an RMA. */
int call_status(int error);
/* The status of a send or an RMA that failed, whether the call or its event reports that. */
int failure_status(int error);
/* The status in a CONNECT event. */
int connect_status(int error);

static inline int operation_status(int error)
{
	return error ? failure_status(error) : CCI_SUCCESS;
}

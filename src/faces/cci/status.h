/* From the core's negative errno to CCI's statuses. One errno can mean different things at different times. */
#pragma once

#include <cci.h>

/* Of a call that is not an operation on a connection. */
int call_status(int error);
/* Of a send or an RMA that failed, whether the call or its event tells. */
int failure_status(int error);
/* Of a connect's event. */
int connect_status(int error);

static inline int operation_status(int error)
{
	return error ? failure_status(error) : CCI_SUCCESS;
}

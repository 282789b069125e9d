/* Flag translation shared by send.c and rma.c. */
#pragma once

#include "faces/cci/connection.h"
#include "faces/cci/status.h"

/* CCI_FLAG_NO_COPY needs no flag: it allows the library to keep a buffer, and the core is done with it on return. */
static inline unsigned completion_flags(int flags)
{
	return flags & CCI_FLAG_BLOCKING ? SHUNT_WAIT : flags & CCI_FLAG_SILENT ? SHUNT_QUIET : 0;
}

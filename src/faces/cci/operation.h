/* What sends and RMAs share. */
#pragma once

#include "faces/cci/connection.h"
#include "faces/cci/status.h"

/* NO_COPY needs no flag: it allows the library to keep a buffer, and the core is done with it on return. */
static inline unsigned completion_flags(int flags)
{
	return flags & CCI_FLAG_BLOCKING ? SHUNT_WAIT : flags & CCI_FLAG_SILENT ? SHUNT_QUIET : 0;
}

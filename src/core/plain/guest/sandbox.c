#include "core/plain/guest/sandbox.h"

#include "base/sandbox.h"

bool sandbox_allows_sessions(void)
{
	return sandbox_allows_essentials();
}

/* Finding the functions that we stand in for, and the start and end of the process. */
#include "faces/preload/face.h"

#include <dlfcn.h>

#define LIBC_NAME(name) #name,

_Atomic(void *) next_functions[LIBC_CALL_COUNT];

static long absent(void)
{
	errno = ENOSYS;
	return -1;
}

void *find_next_function(enum libc_call call)
{
	static const char *const names[] = { LIBC_CALLS(LIBC_NAME) };
	int outer_errno = errno;
	void *function = dlsym(RTLD_NEXT, names[call]);
	if (!function) {
		dlerror(); /* or the program would take it for its own */
		function = (void *)absent;
	}
	atomic_store_explicit(&next_functions[call], function, memory_order_relaxed);
	errno = outer_errno;
	return function;
}

void preload_start(void)
{
	static atomic_bool has_started;
	if (!atomic_load_explicit(&has_started, memory_order_relaxed) && !atomic_exchange(&has_started, true))
		shunt_upgrade_start();
}

/* All are found now, since dlsym is no call for a signal handler or a vfork child. */
__attribute__((constructor)) static void at_start(void)
{
	for (enum libc_call call = 0; call < LIBC_CALL_COUNT; call++)
		next_function(call);
	preload_start();
}

__attribute__((destructor)) static void at_end(void)
{
	shunt_upgrade_exiting();
}

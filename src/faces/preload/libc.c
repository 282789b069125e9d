/* The preload's constructor and destructor, and the order of fork handlers. */
#include "base/inlining.h"
#include "core/in_place/api.h"
#include "faces/preload/face.h"

atomic_bool has_rdma_peers, has_started;

/* ThreadSanitizer registers handlers before code that it has instrumented can run. */
#ifndef HAS_THREAD_SANITIZER
static bool is_beside(void (*handler)(void), void *function)
{
	Dl_info of_handler, of_function;
	return dladdr((void *)handler, &of_handler) && dladdr(function, &of_function) &&
	       of_handler.dli_fbase == of_function.dli_fbase;
}

/* pthread_atfork calls this. Other libraries start before us, and their handlers may use sockets, so ours must run
 * inside theirs, and be registered earlier. Only the allocator's and the base's go inside ours, since we use both under
 * our lock. */
INTERPOSE int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void), void *library)
{
	void (*handler)(void) = before ? before : in_child;
	if (!has_started && !is_beside(handler, (void *)malloc) && !is_beside(handler, (void *)shunt_plain_start)) {
		void *volatile first_use = malloc(1);
		free(first_use);
		route_start();
	}
	return NEXT(__register_atfork)(before, in_parent, in_child, library);
}
#endif

/* A program built with GCC's AddressSanitizer refuses to start behind any preload, in case that replaces malloc. */
INTERPOSE const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

/* Every next function is looked up now, since the search is no work for a signal handler or a vfork child. */
__attribute__((constructor)) static void at_start(void)
{
	for (enum libc_call call = 0; call < LIBC_CALL_COUNT; call++)
		next_function(call);
	route_start();
	route_read_settings();
	shunt_in_place_enable();
}

__attribute__((destructor)) static void at_end(void)
{
	shunt_plain_exiting();
}

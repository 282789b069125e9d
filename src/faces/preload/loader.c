/* The calls of the dynamic loader, by which a program can reach libc's functions and miss ours. What each does depends
 * on its caller's address, so it is passed on by a tail call. Like symbols.c, this file runs before a sanitizer has
 * started. */
#include "core/in_place/api.h"
#include "faces/preload/face.h"
#include "faces/preload/rebinding.h"
#include "faces/preload/symbols.h"
#include "faces/preload/tail_call.h"

/* Before glibc 2.34, libpthread has its own copies of some of libc's functions, and comes first. */
static bool is_libpthreads_copy(const void *next, const void *found)
{
	const struct link_map *libc = object_at(function_after_ours("gnu_get_libc_version")), *other = object_at(next);
	return object_at(found) == libc && other && other != libc && function_in(other, "__pthread_unwind_next");
}

/* Whether a look-up that gave `found` may return our wrapper instead. It may only if the wrapper calls that same
 * function. A later preload asks for libc's functions in order to finish calls that we have passed to it, and would get
 * those calls back without end. */
static bool may_replace(const void *found, const char *name, const void *caller)
{
	const void *next = found ? function_after_ours(name) : NULL;
	if (!next || (next != found && !is_libpthreads_copy(next, found)))
		return false;
	const struct link_map *asker = object_at(caller);
	return !asker || !is_called_next(asker);
}

/* The look-up that has just succeeded has cleared dlerror, as the program's own would have. */
static void *give_ours(void *handle, const char *name)
{
	(void)handle;
	return function_in(own_object(), name);
}

static bool concerns_us(void *handle, const char *name)
{
	return handle != RTLD_NEXT && function_in(own_object(), name);
}

static bool has_prefix(const char *name, const char *prefix)
{
	while (*prefix && *name == *prefix)
		name++, prefix++;
	return !*prefix;
}

/* Of all the libraries that have ibv_open_device, only the software device's has open too. */
static bool has_software_device(void)
{
	const void *function = function_after_ours("ibv_open_device");
	return function && function_in(object_at(function), "open");
}

static bool is_of_rdma_core(void *handle, const char *name)
{
	return handle != RTLD_NEXT &&
	       (has_prefix(name, "ibv_") || has_prefix(name, "_ibv_") || has_prefix(name, "rdma_")) &&
	       has_software_device();
}

/* A program that loads libibverbs or librdmacm for itself gets the functions that it would get by linking with them.
 * `found` must be the newest version, as shunt's are, and not be from some other library that has such a name. */
static bool stands_in_for(const void *found, const char *name)
{
	const struct link_map *library = found ? object_at(found) : NULL;
	return library && function_in(library, name) == found && function_after_ours(name) != found &&
	       (function_in(library, "ibv_ack_cq_events") || function_in(library, "rdma_event_str"));
}

static void *give_first(void *handle, const char *name)
{
	(void)handle;
	return function_after_ours(name);
}

CHOOSER void *choose_dlsym(void *handle, const char *name, const void *unused, const void *caller)
{
	(void)unused;
	if (is_of_rdma_core(handle, name) && stands_in_for(NEXT(dlsym)(handle, name), name))
		return (void *)give_first;
	if (concerns_us(handle, name) && may_replace(NEXT(dlsym)(handle, name), name, caller))
		return (void *)give_ours;
	return (void *)NEXT(dlsym);
}

/* Fails, and leaves the reason to dlerror. The volatile prevents a tail call, so that the search starts after us. */
static void *search_after_ours(void *handle, const char *name, const char *version)
{
	(void)handle;
	void *volatile function = NEXT(dlvsym)(RTLD_NEXT, name, version);
	return function;
}

/* dlvsym passes over unversioned functions such as ours, even for RTLD_DEFAULT. */
CHOOSER void *choose_dlvsym(void *handle, const char *name, const char *version, const void *caller)
{
	if (is_of_rdma_core(handle, name) && stands_in_for(NEXT(dlvsym)(handle, name, version), name))
		return (void *)give_first;
	const void *found = concerns_us(handle, name) ? NEXT(dlvsym)(handle, name, version) : NULL;
	if (found && found == function_in(own_object(), name) && !function_after_ours(name))
		return (void *)search_after_ours; /* this libc is too old to have it */
	return may_replace(found, name, caller) ? (void *)give_ours : (void *)NEXT(dlvsym);
}

/* A plug-in that is loaded by RTLD_DEEPBIND or dlmopen binds to libc's functions ahead of ours, or to a libc of its
 * own. It may be handed any socket, and we would see neither its writes nor its closes. */
static void before_loading(const char *path, int flags, bool in_other_namespace)
{
	if (path && !(flags & RTLD_NOLOAD) && (in_other_namespace || (flags & RTLD_DEEPBIND))) {
		leave_all_to_kernel(DISABLED_PLUGIN, "a plug-in that binds to libc directly");
		shunt_in_place_disable();
	}
}

/* The plug-in's constructors run before it can be rebound, so no socket is on shared memory meanwhile. */
static void *load_and_rebind(const char *path, int flags)
{
	shunt_in_place_end_all();
	shunt_plain_pause();
	void *handle = NEXT(dlopen)(path, flags);
	if (handle && !rebind_plugin(handle))
		before_loading(path, flags, false);
	shunt_plain_unpause();
	return handle;
}

/* The loader searches for any other name, or expands $ORIGIN in it, by where its caller is. */
static bool is_same_for_any_caller(const char *path)
{
	bool has_slash = false;
	for (; *path && *path != '$'; path++)
		has_slash |= *path == '/';
	return has_slash && !*path;
}

CHOOSER void *choose_dlopen(const char *path, int flags)
{
	if (path && (flags & (RTLD_DEEPBIND | RTLD_NOLOAD)) == RTLD_DEEPBIND && is_same_for_any_caller(path) &&
	    !rdma_is_enabled())
		return (void *)load_and_rebind;
	before_loading(path, flags, false);
	return (void *)NEXT(dlopen);
}

CHOOSER void *choose_dlmopen(Lmid_t space, const char *path, int flags)
{
	before_loading(path, flags, space != LM_ID_BASE);
	return (void *)NEXT(dlmopen);
}

INTERPOSE_BY_TAIL_CALL(dlsym, choose_dlsym);
INTERPOSE_BY_TAIL_CALL(dlvsym, choose_dlvsym);
INTERPOSE_BY_TAIL_CALL(dlopen, choose_dlopen);
INTERPOSE_BY_TAIL_CALL(dlmopen, choose_dlmopen);

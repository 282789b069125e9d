/* Memory windows: keys of their own for parts of a region, bound and invalidated by work requests. */
#include <stdlib.h>

#include "core/adapter/queue_pair.h"

struct window {
	struct ibv_mw public;
	struct keyed_region view;   /* invalidated while the window is not bound */
	struct keyed_region *bound; /* the region, or NULL */
	uint32_t pair_number;       /* for type 2: the only queue pair through which it may be used */
	uint32_t serial;
};

int shunt_adapter_create_window(struct ibv_pd *domain, enum ibv_mw_type type, struct ibv_mw **out)
{
	static uint32_t serials;
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return misuse(-EINVAL, "a memory window's type is 1 or 2, and not %d", type);
	struct window *window = calloc(1, sizeof *window);
	int error = window ? adapter_enter_unbiased(domain->context) : -ENOMEM;
	if (!error) {
		window->view = (struct keyed_region){
			.public.pd = domain, .base_domain = base_of(domain), .is_invalidated = true, .is_window = true
		};
		error = keys_add(&window->view);
		window->view.public.lkey = 0;
		window->serial = ++serials;
		adapter_leave();
	}
	if (error) {
		free(window);
		return error;
	}
	window->public =
		(struct ibv_mw){ domain->context, domain, window->view.public.rkey, window->view.public.handle, type };
	*out = &window->public;
	return 0;
}

uint32_t window_serial(const struct ibv_mw *window)
{
	return container_of(window, struct window, public)->serial;
}

static int unbind(struct window *window)
{
	int error = key_invalidate(&window->view);
	if (!error && window->bound) {
		window->bound->windows--;
		window->bound = NULL;
	}
	return error;
}

int shunt_adapter_destroy_window(struct ibv_mw *public)
{
	struct window *window = container_of(public, struct window, public);
	int error = adapter_enter_unbiased(public->context);
	if (error)
		return error;
	if ((error = unbind(window)) == 0)
		keys_remove(&window->view);
	adapter_leave();
	if (!error)
		free(window);
	return error;
}

static struct window *window_of(struct keyed_region *view)
{
	return view && view->is_window ? container_of(view, struct window, view) : NULL;
}

static const char *obstacle_in_region(const struct queue_pair *pair, const struct keyed_region *region,
                                      const struct window_binding *binding)
{
	const uint64_t offset = region ? binding->address - region->address : 0;
	if (!region || region->base_domain != base_of(pair->public.pd))
		return "its region has been deregistered, or is in another protection domain";
	if (!(region->rights & IBV_ACCESS_MW_BIND))
		return "its region lacks IBV_ACCESS_MW_BIND";
	if ((binding->rights & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(region->rights & IBV_ACCESS_LOCAL_WRITE))
		return "a window that peers may change needs a region with IBV_ACCESS_LOCAL_WRITE";
	return offset > region->public.length || binding->size > region->public.length - offset
	               ? "the range is not within its region"
	               : NULL;
}

static const char *obstacle_in_window(const struct queue_pair *pair, const struct window *window,
                                      const struct window_binding *binding)
{
	if (!window || window->serial != binding->window_serial || window->view.base_domain != base_of(pair->public.pd))
		return "the window has been freed, or is in another protection domain";
	if (window->public.type == IBV_MW_TYPE_1)
		return binding->rights & IBV_ACCESS_ZERO_BASED ? "a window of type 1 cannot be zero-based" : NULL;
	return window->bound ? "a window of type 2 must be invalidated before it is bound again" : NULL;
}

const char *window_bind(const struct queue_pair *pair, const struct window_binding *binding)
{
	enum { CHOSEN_BITS = (1 << KEY_INDEX_SHIFT) - 1 };
	struct window *window = window_of(key_at(binding->window_handle));
	struct keyed_region *region = key_find(binding->region_key, false);
	const char *wrong = obstacle_in_window(pair, window, binding);
	const bool only_unbinds = !wrong && binding->size == 0 && window->public.type == IBV_MW_TYPE_1;
	if (wrong || (!only_unbinds && (wrong = obstacle_in_region(pair, region, binding))))
		return wrong;
	if (unbind(window) != 0)
		return "a peer was stopped while it wrote through the window";
	struct keyed_region *view = &window->view;
	view->public.rkey = (view->public.rkey & ~(uint32_t)CHOSEN_BITS) | (binding->key & CHOSEN_BITS);
	if (only_unbinds)
		return NULL;
	view->public.addr = (char *)((uintptr_t)region->public.addr + (binding->address - region->address));
	view->public.length = binding->size;
	view->address = binding->rights & IBV_ACCESS_ZERO_BASED ? 0 : binding->address;
	view->rights = (binding->rights & REMOTE_ACCESSES) | (region->rights & IBV_ACCESS_ON_DEMAND);
	view->needs_page_checks = region->needs_page_checks;
	view->is_invalidated = false;
	window->pair_number = pair->public.qp_num;
	window->bound = region;
	region->windows++;
	return NULL;
}

const char *window_check_pair(const struct queue_pair *pair, uint32_t key)
{
	const struct window *window = window_of(key_find(key, true));
	return window && window->public.type == IBV_MW_TYPE_2 && window->pair_number != pair->public.qp_num
	               ? "the key's window was bound through another queue pair"
	               : NULL;
}

const char *window_invalidate(const struct ibv_pd *domain, uint32_t key)
{
	struct window *window = window_of(key_find(key, true));
	if (!window || window->public.type != IBV_MW_TYPE_2 || window->view.base_domain != base_of(domain))
		return "the key to invalidate is not that of a bound window of type 2 in this protection domain";
	return unbind(window) == 0 ? NULL : "a peer was stopped while it wrote through the window";
}

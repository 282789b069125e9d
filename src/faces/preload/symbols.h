/* Reading the symbol tables of loaded objects. dlsym cannot do this for us: we interpose on it, it may call the
 * allocator that is calling us, and it discards the program's dlerror. Nothing here allocates or changes errno. */
#pragma once

#include <link.h>
#include <stdbool.h>

/* The object that holds this address, or NULL. */
const struct link_map *object_at(const void *address);
const struct link_map *own_object(void);

/* An entry of the object's dynamic section, as a number or an address; 0 or NULL if it has none. */
uint64_t dynamic_value(const struct link_map *object, int64_t tag);
const void *dynamic_address(const struct link_map *object, int64_t tag);

/* The function of this name that the object itself exports, in its default version if it has one; or NULL. */
void *function_in(const struct link_map *object, const char *name);
/* The first such function of the objects that were loaded after this library, or NULL. */
void *function_after_ours(const char *name);
/* Whether any of our wrappers passes its calls on to a function of this object. */
bool is_called_next(const struct link_map *object);

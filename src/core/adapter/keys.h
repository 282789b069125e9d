/* Protection domains, the table of keys, and the check that requesters and responders make before every access. Call
 * these under the adapter's lock. */
#pragma once

#include "core/adapter/packet.h"
#include "core/in_place/claims.h"

/* A key is an index into the table of regions, above a byte that changes at each reuse. Under the checker an rkey also
 * has RKEY_MARK, so that it differs from the lkey as it does on some devices. */
enum { KEY_INDEX_SHIFT = 8 };
#define RKEY_MARK (UINT32_C(1) << 31)

enum { REMOTE_ACCESSES = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };

struct domain {
	struct ibv_pd public;
	struct domain *base; /* itself, unless it is a parent domain */
	unsigned users;
};

/* A memory region, or the part of one that a window is bound to. */
struct keyed_region {
	struct ibv_mr public; /* a window's lkey is 0, which no key is */
	const struct domain *base_domain;
	uint64_t address;
	unsigned rights;
	bool is_invalidated, is_window, needs_page_checks;
	unsigned windows; /* that are bound to it */
	struct list aliases;
	struct page_claim claim;
	long faults_at_check; /* for checker.c */
};

/* A region registered with the endpoint, so that one queue pair's peer can access it directly. Deregistering `region`
 * ends that access. */
struct alias {
	struct list in_region, in_pair;
	const struct list *pair; /* the list that `in_pair` is on; NULL once revoked */
	shunt_region *region;
};

static inline struct domain *domain_of(struct ibv_pd *public)
{
	return container_of(public, struct domain, public);
}

static inline const struct domain *base_of(const struct ibv_pd *public)
{
	return domain_of((struct ibv_pd *)public)->base;
}

/* keys.c */

void keys_reset(void);
/* Gives the region its keys. Returns 0 or -ENOMEM. */
int keys_add(struct keyed_region *region);
/* Ends every access by the region's keys. -EBUSY, to be tried again, while a stopped peer is in the middle of one. */
int key_invalidate(struct keyed_region *region);
/* Call once key_invalidate has succeeded. */
void keys_remove(struct keyed_region *region);
/* One more than the highest handle that may be in use. */
size_t keys_end(void);
/* The region with that handle, valid or not; or NULL. */
struct keyed_region *key_at(size_t handle);
/* NULL unless the key is valid: as an rkey if `is_remote`, and else as an lkey. */
struct keyed_region *key_find(uint32_t key, bool is_remote);

/* Checks an access against its key. Returns NULL and sets *place to the memory, or returns a sentence that says what is
 * wrong. `rights` are enum ibv_access_flags. */
const char *key_check(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t size, unsigned rights,
                      char **place);
/* Like key_check, for `size` bytes at `offset` of a scatter list, which must hold that many. Appends the memory to
 * `pieces`, and advances *count. */
const char *keys_check_list(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, uint64_t size,
                            unsigned rights, struct iovec *pieces, size_t *count);
/* With PAGES_MAY_BE_GONE a copy is slower, leaves out what the program has unmapped, and is no finding of the checker.
 */
enum pages { PAGES_MAPPED, PAGES_MAY_BE_GONE };
/* Checks a scatter list's keys and copies the bytes into it. Returns as key_check does. */
const char *keys_scatter(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, const char *bytes,
                         size_t size, enum pages pages);

/* Makes a grant of direct access for a key that has passed key_check, limited to the queue pair's `rights`. Returns
 * false if no grant can be made. */
bool key_grant(uint32_t key, unsigned rights, struct list *aliases_of_pair, struct packet_grant *out);
void aliases_revoke(struct list *aliases_of_pair);

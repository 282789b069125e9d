/* Protection domains, memory regions, and the key check that requesters and responders make before every access. Call
 * these under the adapter's lock. */
#pragma once

#include "core/adapter/packet.h"
#include "core/in_place/claims.h"

/* A key is an index into the table of regions, above a byte that changes at each reuse. */
enum { KEY_INDEX_SHIFT = 8 };

struct domain {
	struct ibv_pd public;
	unsigned users;
};

struct keyed_region {
	struct ibv_mr public;
	uint64_t address;
	unsigned rights;
	bool is_invalidated;
	struct list aliases;
	struct page_claim claim;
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

void keys_reset(void);

/* Checks an access against its key. Returns NULL and sets *place to the memory, or returns a sentence that says what is
 * wrong. `rights` are enum ibv_access_flags. */
const char *key_check(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t size, unsigned rights,
                      char **place);
/* Like key_check, for `size` bytes at `offset` of a scatter list, which must hold that many. Appends the memory to
 * `pieces`, and advances *count. */
const char *keys_check_list(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, uint64_t size,
                            unsigned rights, struct iovec *pieces, size_t *count);
/* Checks a scatter list's keys and copies the bytes into it. Returns as key_check does. */
const char *keys_scatter(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, const char *bytes,
                         size_t size);

/* Makes a grant of direct access for a key that has passed key_check, limited to the queue pair's `rights`. Returns
 * false if no grant can be made. */
bool key_grant(uint32_t key, unsigned rights, struct list *aliases_of_pair, struct packet_grant *out);
void aliases_revoke(struct list *aliases_of_pair);

/* Protection domains, memory regions, and the check of a key that stands before every access. */
#pragma once

#include "core/adapter/packet.h"

struct domain {
	struct ibv_pd public;
	unsigned users;
};

struct keyed_region {
	struct ibv_mr public;
	uint64_t address;
	unsigned rights;
	bool is_void;
	struct list aliases;
};

/* A region as one queue pair exposes it to a peer that copies for itself. Deregistering it ends that. */
struct alias {
	struct list in_region, in_pair;
	const struct keyed_region *of;
	shunt_region *region;
};

static inline struct domain *domain_of(struct ibv_pd *public)
{
	return container_of(public, struct domain, public);
}

void keys_reset(void);

/* NULL if the key allows it, and else what is wrong. `rights` are enum ibv_access_flags. */
const char *key_check(const struct ibv_pd *domain, uint32_t key, uint64_t address, uint64_t size, unsigned rights,
                      char **place);
/* The same for `size` bytes from `offset` of a scatter list that has that many. Adds to *count pieces. */
const char *keys_check_list(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, uint64_t size,
                            unsigned rights, struct iovec *pieces, size_t *count);
/* Checks, and copies into a scatter list. */
const char *keys_scatter(const struct ibv_pd *domain, const struct ibv_sge *list, uint64_t offset, const char *bytes,
                         size_t size);

/* For a key that has passed its check. `rights` are the queue pair's. False if there can be none. */
bool key_grant(uint32_t key, unsigned rights, struct list *aliases_of_pair, struct packet_grant *out);
void aliases_revoke(struct list *aliases_of_pair);

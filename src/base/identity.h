/* Identifies hosts and users, for connection set-up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* An id for this boot of this kernel, so containers share their host's. 0 if unknown. */
uint64_t host_id(void);
/* False for the overflow uid, which stands for every user that this user namespace does not map. */
bool uid_names_one_user(uid_t uid);

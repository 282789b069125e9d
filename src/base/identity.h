/* Telling hosts apart, and users. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Equal within one boot of one kernel, so containers share their host's. 0 if unknown. */
uint64_t host_id(void);
/* False for the id as which every user reads that this namespace does not map. */
bool uid_names_one_user(uid_t uid);

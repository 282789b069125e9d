/* Changes one process's switch. */
#pragma once

#include "cli/switch/request.h"

/* What the switch should be after the request. Returns NULL, or says why the request cannot be met. */
const char *switch_combine(const struct switch_request *request, const struct off_switch *before,
                           struct off_switch *out);
/* Returns NULL, or says why it could not be set. */
const char *switch_set(pid_t pid, const struct off_switch *state);

/* The size of a cached event, which the leak check must ignore. The software device's endpoint lasts as long as the
 * process, and keeps used events for reuse. */
#pragma once

#include <stddef.h>

size_t spare_event_size(void);

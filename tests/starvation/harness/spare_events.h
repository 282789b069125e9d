/* The device's endpoint lasts as long as the process, and keeps the events that it has used. */
#pragma once

#include <stddef.h>

size_t spare_event_size(void);

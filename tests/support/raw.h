/* System calls made by the instruction itself, as Go and static programs make them. No preload sees these. */
#pragma once

#include <sys/syscall.h>

enum { RAW_WORDS = 7 };

/* `words` is the call's number and then up to six arguments as integers. Returns what libc's syscall would. */
#define raw_call(...) raw_call_with((const long[RAW_WORDS]){ __VA_ARGS__ })

long raw_call_with(const long words[RAW_WORDS]);

/* The SHUNT_* settings, read from the environment once in each process. */
#pragma once

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/rsocket_defaults.h"
#include "base/subnets.h"

/* In order of preference. The numbers travel in hellos. */
enum path { PATH_SHM, PATH_RDMA, PATH_TCP, PATH_COUNT };
enum { ALL_PATHS = (1 << PATH_COUNT) - 1 };

enum log_level { LOG_OFF, LOG_ERROR, LOG_WARN, LOG_INFO, LOG_DEBUG };

enum { SETTINGS_PROBLEM_MAX = 320, DEVICE_NAME_MAX = 64, PATH_LIST_MAX = sizeof "shm,rdma,tcp" };

/* The software RDMA device's processes on one host take TCP ports from a range of this many. */
enum { ADAPTER_SLOTS = 1024 };

/* The faults that SHUNT_VERBS_FAULTS injects. */
struct faults {
	uint32_t seed, delay_us, drop_percent, break_after; /* 0 is off */
};

/* What SHUNT_VERBS_CHECK asks for. */
enum check_mode { CHECK_OFF, CHECK_WARN, CHECK_FAIL };

enum { SPIN_DEFAULT_US = 50 };

struct settings {
	unsigned paths; /* of path_bit() */
	uint32_t spin_ns;
	uint64_t ring_memory;
	bool is_eager, reports;
	uint32_t report_pid; /* the process that reports even with nothing to say */
	enum log_level log_level;
	char log_file[PATH_MAX];           /* empty for standard error */
	char dir[PATH_MAX];                /* empty if unset */
	char rdma_device[DEVICE_NAME_MAX]; /* empty for any */
	uint8_t rdma_port;                 /* 0 for any */
	struct subnets rdma_peers;
	struct rsocket_defaults rsocket;
	uint16_t first_slot_port, port_offset;
	struct faults faults;
	cpu_set_t service_cores; /* empty if unset */
	enum check_mode check_mode;
	char use_file[PATH_MAX]; /* SHUNT_VERBS_USED; empty if unset */
	/* Empty, or a sentence that names the first wrong setting and the values that it allows. */
	char problem[SETTINGS_PROBLEM_MAX];
};

static inline unsigned path_bit(enum path path)
{
	return 1U << path;
}

const char *path_name(enum path path);
/* Reads a list such as "shm,tcp". False, leaving *paths alone, if it is empty or holds any other word. */
bool path_list_parse(const char *text, size_t length, unsigned *paths);
void path_list_format(unsigned paths, char out[PATH_LIST_MAX]);

/* The name of the setting with that index, such as "SHUNT_PATH"; NULL after the last. */
const char *settings_name(size_t index);
/* Reads the environment as it is now. A wrong setting keeps its default and is named in out->problem. */
void settings_read(struct settings *out);
/* The settings as they were in the environment at the first call. */
const struct settings *settings(void);

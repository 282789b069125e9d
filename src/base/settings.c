#include "base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { SPIN_MAX_US = 1000000, SHOWN_VALUE_MAX = 120 };
enum { BUFFER_DEFAULT = 128 * 1024, QUEUE_DEFAULT = 384, INLINE_DEFAULT = 64 };
enum { FIRST_SLOT_PORT_DEFAULT = 24576, PORT_OFFSET_DEFAULT = 10000, DELAY_MAX_US = 10000000 };

#define RING_MEMORY_DEFAULT (UINT64_C(16) << 30)

static const char *const path_names[PATH_COUNT] = { "shm", "rdma", "tcp" };
static const char *const level_names[] = { "off", "error", "warn", "info", "debug" };

const char *path_name(enum path path)
{
	return path_names[path];
}

/* The index of a word among names, whatever its case and the spaces around it; -1 if absent. */
static int find_word(const char *word, size_t length, const char *const *names, int count)
{
	for (; length > 0 && isspace((unsigned char)*word); length--)
		word++;
	while (length > 0 && isspace((unsigned char)word[length - 1]))
		length--;
	for (int i = 0; i < count; i++)
		if (strlen(names[i]) == length && strncasecmp(word, names[i], length) == 0)
			return i;
	return -1;
}

bool path_list_parse(const char *text, size_t length, unsigned *paths)
{
	unsigned found = 0;
	for (size_t at = 0; at <= length;) {
		const char *comma = memchr(text + at, ',', length - at);
		size_t word = comma ? (size_t)(comma - text) - at : length - at;
		int path = find_word(text + at, word, path_names, PATH_COUNT);
		if (path < 0)
			return false;
		found |= path_bit((enum path)path);
		at += word + 1;
	}
	*paths = found;
	return true;
}

void path_list_format(unsigned paths, char out[PATH_LIST_MAX])
{
	char *end = out;
	*end = '\0';
	for (enum path path = 0; path < PATH_COUNT; path++)
		if (paths & path_bit(path))
			end = stpcpy(end == out ? end : stpcpy(end, ","), path_name(path));
}

static bool read_paths(struct settings *out, const char *value)
{
	return path_list_parse(value, strlen(value), &out->paths);
}

static bool read_spin(struct settings *out, const char *value)
{
	char *end;
	unsigned long micros = strtoul(value, &end, 10);
	if (!isdigit((unsigned char)*value) || *end || micros > SPIN_MAX_US)
		return false;
	out->spin_ns = (uint32_t)micros * 1000;
	return true;
}

/* A list as taskset -c takes. */
static bool read_service_cores(struct settings *out, const char *value)
{
	cpu_set_t cores;
	CPU_ZERO(&cores);
	for (char *end; isdigit((unsigned char)*value); value = end + 1) {
		unsigned long first = strtoul(value, &end, 10), last = first;
		if (*end == '-' && isdigit((unsigned char)end[1]))
			last = strtoul(end + 1, &end, 10);
		if (first > last || last >= CPU_SETSIZE || (*end && *end != ','))
			break;
		while (first <= last)
			CPU_SET(first++, &cores);
		if (!*end) {
			out->service_cores = cores;
			return true;
		}
	}
	return false;
}

static bool read_log(struct settings *out, const char *value)
{
	size_t word = strcspn(value, ":,");
	const char *file = value[word] ? value + word + 1 : "";
	int level = find_word(value, word, level_names, sizeof level_names / sizeof *level_names);
	if (level < 0 || strlen(file) >= sizeof out->log_file)
		return false;
	out->log_level = (enum log_level)level;
	memcpy(out->log_file, file, strlen(file) + 1);
	return true;
}

static bool read_dir(struct settings *out, const char *value)
{
	/* Made absolute now, because a daemon changes its folder later. */
	struct stat status;
	if (realpath(value, out->dir)) {
		if (stat(out->dir, &status) == 0 && S_ISDIR(status.st_mode))
			return true;
	} else if (errno == ENOENT && value[0] == '/' && strlen(value) < sizeof out->dir) {
		memcpy(out->dir, value,
		       strlen(value) + 1); /* a volume that is not mounted must not keep a service from starting */
		return true;
	}
	out->dir[0] = '\0';
	return false;
}

static bool read_rdma_device(struct settings *out, const char *value)
{
	size_t length = strcspn(value, ":");
	char *end = NULL;
	unsigned long port = value[length] ? strtoul(value + length + 1, &end, 10) : 0;
	if (length == 0 || length >= sizeof out->rdma_device || strpbrk(value, "/ ,") ||
	    (end && (*end || port == 0 || port > UINT8_MAX)))
		return false;
	memcpy(out->rdma_device, value, length);
	out->rdma_port = (uint8_t)port;
	return true;
}

static bool read_rdma_peers(struct settings *out, const char *value)
{
	return !subnets_parse(value, &out->rdma_peers);
}

/* Moves past a whole number and the spaces around it. */
static bool read_number(const char **text, uint32_t most, uint32_t *out)
{
	char *end;
	*text += strspn(*text, " ");
	unsigned long number = strtoul(*text, &end, 10);
	if (!isdigit((unsigned char)**text) || number > most)
		return false;
	*text = end + strspn(end, " ");
	*out = (uint32_t)number;
	return true;
}

static bool read_memory(struct settings *out, const char *value)
{
	static const char *const units[] = { "", "b", "k", "kib", "m", "mib", "g", "gib", "t", "tib" };
	char *end;
	value += strspn(value, " ");
	unsigned long long number = strtoull(value, &end, 10);
	int unit = find_word(end, strlen(end), units, sizeof units / sizeof *units);
	if (!isdigit((unsigned char)*value) || unit < 0 || number > (uint64_t)INT64_MAX >> unit / 2 * 10)
		return false;
	out->ring_memory = number << unit / 2 * 10;
	return true;
}

static bool read_switch(const char *value, bool *out)
{
	static const char *const names[] = { "0", "1", "no", "yes", "off", "on", "false", "true" };
	int word = find_word(value, strlen(value), names, sizeof names / sizeof *names);
	*out = word % 2 == 1;
	return word >= 0;
}

static bool read_eager(struct settings *out, const char *value)
{
	return read_switch(value, &out->is_eager);
}

static bool read_report(struct settings *out, const char *value)
{
	return read_switch(value, &out->reports);
}

static bool read_report_pid(struct settings *out, const char *value)
{
	return read_number(&value, INT32_MAX, &out->report_pid) && !*value;
}

static bool read_ports(struct settings *out, const char *value)
{
	uint32_t first, offset = out->port_offset;
	if (!read_number(&value, UINT16_MAX - ADAPTER_SLOTS, &first) || first == 0 ||
	    (*value == ',' && (value++, !read_number(&value, UINT16_MAX, &offset))) || *value)
		return false;
	out->first_slot_port = (uint16_t)first;
	out->port_offset = (uint16_t)offset;
	return true;
}

static bool read_faults(struct settings *out, const char *value)
{
	static const char *const names[] = { "seed", "delay", "drop", "break" };
	static const uint32_t most[] = { UINT32_MAX, DELAY_MAX_US, 100, INT32_MAX };
	struct faults faults = { .seed = 1 };
	uint32_t *fields[] = { &faults.seed, &faults.delay_us, &faults.drop_percent, &faults.break_after };
	do {
		size_t length = strcspn(value, "=");
		int which = value[length] ? find_word(value, length, names, sizeof names / sizeof *names) : -1;
		value += length + (which >= 0);
		if (which < 0 || !read_number(&value, most[which], fields[which]) || (*value && *value != ','))
			return false;
	} while (*value++);
	out->faults = faults;
	return true;
}

static bool read_check_mode(struct settings *out, const char *value)
{
	static const char *const names[] = { [CHECK_OFF] = "off", [CHECK_WARN] = "warn", [CHECK_FAIL] = "fail" };
	for (enum check_mode mode = CHECK_OFF; mode <= CHECK_FAIL; mode++)
		if (strcmp(value, names[mode]) == 0) {
			out->check_mode = mode;
			return true;
		}
	return false;
}

static bool read_use_file(struct settings *out, const char *value)
{
	const bool is_valid = value[0] == '/' && strlen(value) < sizeof out->use_file;
	if (is_valid)
		memcpy(out->use_file, value, strlen(value) + 1);
	return is_valid;
}

static const struct {
	const char *name;
	bool (*read)(struct settings *out, const char *value);
	const char *allowed;
} known[] = {
	{ "SHUNT_PATH", read_paths, "a comma-separated list from shm, rdma, tcp" },
	{ "SHUNT_EAGER", read_eager, "1 or 0" },
	{ "SHUNT_REPORT", read_report, "1 or 0" },
	{ "SHUNT_REPORT_PID", read_report_pid, "a process id" },
	{ "SHUNT_SPIN", read_spin, "a whole number of microseconds from 0 to 1000000" },
	{ "SHUNT_SERVICE_CORES", read_service_cores, "a list of cores from 0 to 1023, as in 0,4-7" },
	{ "SHUNT_MEMORY", read_memory, "a whole number of bytes, or of K, M, G or T, as in 512M" },
	{ "SHUNT_LOG", read_log, "off, error, warn, info or debug, optionally followed by :FILE" },
	{ "SHUNT_DIR", read_dir, "a folder, given by its full name if it does not exist yet" },
	{ "SHUNT_RDMA_DEVICE", read_rdma_device,
	  "the name of one device, optionally followed by :PORT, as in mlx5_0:1" },
	{ "SHUNT_RDMA_PEERS", read_rdma_peers, SUBNETS_ALLOWED },
	{ "SHUNT_VERBS_PORTS", read_ports, "FIRST or FIRST,OFFSET: a port from 1 to 64511, and a number up to 65535" },
	{ "SHUNT_VERBS_FAULTS", read_faults,
	  "a list such as seed=7,delay=500,drop=10,break=1000, with delay up to 10000000 and drop up to 100" },
	{ "SHUNT_VERBS_CHECK", read_check_mode, "off, warn or fail" },
	{ "SHUNT_VERBS_USED", read_use_file, "a file, given by its full name" },
};

const char *settings_name(size_t index)
{
	return index < sizeof known / sizeof *known ? known[index].name : NULL;
}

static void name_problem(struct settings *out, const char *name, const char *value, const char *allowed)
{
	char shown[SHOWN_VALUE_MAX];
	snprintf(shown, sizeof shown, "%s", value);
	for (char *c = shown; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	snprintf(out->problem, sizeof out->problem, "%s='%s' is not valid: it must be %s", name, shown, allowed);
}

void settings_read(struct settings *out)
{
	*out = (struct settings){ .paths = ALL_PATHS,
		                  .ring_memory = RING_MEMORY_DEFAULT,
		                  .first_slot_port = FIRST_SLOT_PORT_DEFAULT,
		                  .port_offset = PORT_OFFSET_DEFAULT,
		                  .rsocket = { .send_buffer = BUFFER_DEFAULT,
		                               .receive_buffer = BUFFER_DEFAULT,
		                               .send_queue = QUEUE_DEFAULT,
		                               .receive_queue = QUEUE_DEFAULT,
		                               .inline_size = INLINE_DEFAULT,
		                               .spin_us = SPIN_DEFAULT_US } };
	rsocket_defaults_read(&out->rsocket);
	out->spin_ns = (out->rsocket.spin_us < SPIN_MAX_US ? out->rsocket.spin_us : SPIN_MAX_US) * 1000;
	for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
		const char *value = secure_getenv(known[i].name);
		if (value && *value && !known[i].read(out, value) && !out->problem[0])
			name_problem(out, known[i].name, value, known[i].allowed);
	}
}

static struct settings current;
static atomic_bool is_read;

static void read_current(void)
{
	settings_read(&current);
	/* Release, paired with the acquire in settings. */
	atomic_store_explicit(&is_read, true, memory_order_release);
}

const struct settings *settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	/* Acquire, paired with the release in read_current. It spares each new socket several calls into libc. */
	if (!atomic_load_explicit(&is_read, memory_order_acquire))
		pthread_once(&once, read_current);
	return &current;
}

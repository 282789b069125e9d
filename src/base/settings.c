#include "base/settings.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { SPIN_DEFAULT_US = 50, SPIN_MAX_US = 1000000, SHOWN_VALUE_MAX = 120 };
enum { BUFFER_DEFAULT = 128 * 1024, QUEUE_DEFAULT = 384, INLINE_DEFAULT = 64 };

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
	if (realpath(value, out->dir) && stat(out->dir, &status) == 0 && S_ISDIR(status.st_mode))
		return true;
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

static const struct {
	const char *name;
	bool (*read)(struct settings *out, const char *value);
	const char *allowed;
} known[] = {
	{ "SHUNT_PATH", read_paths, "a comma-separated list from shm, rdma, tcp" },
	{ "SHUNT_SPIN", read_spin, "a whole number of microseconds from 0 to 1000000" },
	{ "SHUNT_LOG", read_log, "off, error, warn, info or debug, optionally followed by :FILE" },
	{ "SHUNT_DIR", read_dir, "a folder that exists" },
	{ "SHUNT_RDMA_DEVICE", read_rdma_device,
	  "the name of one device, optionally followed by :PORT, as in mlx5_0:1" },
};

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

static void read_current(void)
{
	settings_read(&current);
}

const struct settings *settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_current);
	return &current;
}

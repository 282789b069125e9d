#include "fuzz/harness/target.h"

#include <errno.h>
#include <glob.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"

enum { PATTERN_PERIOD = 65521, RANDOM_SEEDS = 32 };
enum { RUNS_PER_COUNT = 256, DESCRIPTORS_MAX = 64 };

static char pattern[PATTERN_PERIOD + PATTERN_MAX];
static size_t descriptors_at_start;

void requirement_failed(const char *condition, const char *file, int line)
{
	dprintf(STDERR_FILENO, "%s:%d: this does not hold: %s\n", file, line, condition);
	abort();
}

void add_text_seed(const char *text)
{
	add_seed(text, strlen(text));
}

void add_file_seed(const char *path)
{
	struct stat status;
	FILE *file = fopen(path, "re");
	require(file && fstat(fileno(file), &status) == 0);
	char *bytes = malloc((size_t)status.st_size + 1);
	add_seed(bytes, fread(bytes, 1, (size_t)status.st_size, file));
	free(bytes);
	fclose(file);
}

size_t make_script(struct random *random, uint8_t script[SCRIPT_MAX])
{
	size_t size = 1 + random_below(random, SCRIPT_MAX);
	for (size_t at = 0; at < size; at++)
		script[at] = (uint8_t)random_below(random, UINT8_MAX + 1);
	return size;
}

static void add_random_seeds(void)
{
	struct random random = random_start(1);
	uint8_t script[SCRIPT_MAX];
	for (int i = 0; i < RANDOM_SEEDS; i++)
		add_seed(script, make_script(&random, script));
}

static void add_regressions(void)
{
	char *names;
	glob_t found = { 0 };
	require(asprintf(&names, TESTS_FOLDER "/fuzz/regressions/%s-*",
	                 program_invocation_short_name + strlen("fuzz-")) > 0);
	glob(names, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		add_file_seed(found.gl_pathv[i]);
	globfree(&found);
	free(names);
}

static size_t count_descriptors(void)
{
	glob_t found = { 0 };
	glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found);
	size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

void target_start(void)
{
	struct random random = { 1 };
	for (size_t i = 0; i < sizeof pattern; i++)
		pattern[i] = (char)(i < PATTERN_PERIOD ? (int)random_below(&random, 256) : pattern[i - PATTERN_PERIOD]);
	for (size_t i = 0; settings_name(i); i++)
		unsetenv(settings_name(i));
	signal(SIGPIPE, SIG_IGN);
	if (target.set_up)
		target.set_up();
	if (target.make_seeds)
		target.make_seeds();
	else
		add_random_seeds();
	add_regressions();
	descriptors_at_start = count_descriptors();
}

void target_run(const uint8_t *bytes, size_t size)
{
	static unsigned runs;
	target.run(&(struct input){ .at = bytes, .left = size });
	if (++runs % RUNS_PER_COUNT == 0)
		require(count_descriptors() < descriptors_at_start + DESCRIPTORS_MAX);
}

const char *pattern_at(uint64_t position)
{
	return pattern + position % PATTERN_PERIOD;
}

const char *file_holding(int which, const void *bytes, size_t size)
{
	static struct {
		int fd;
		char path[32];
	} files[2];
	if (!files[which].path[0]) {
		files[which].fd = memfd_create("input", MFD_CLOEXEC);
		snprintf(files[which].path, sizeof files[which].path, "/proc/self/fd/%d", files[which].fd);
	}
	require(ftruncate(files[which].fd, (off_t)size) == 0);
	require(size == 0 || pwrite(files[which].fd, bytes, size, 0) == (ssize_t)size);
	return files[which].path;
}

void capture_begin(struct capture *capture, FILE **stream)
{
	*capture = (struct capture){ .stream = stream, .original = *stream };
	*stream = open_memstream(&capture->text, &capture->size);
	require(*stream);
}

char *capture_end(struct capture *capture)
{
	fclose(*capture->stream);
	*capture->stream = capture->original;
	return capture->text;
}

bool is_harmless_text(const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
		if ((*at < ' ' && *at != '\n') || *at == 0x7f || is_c1_control)
			return false;
	}
	return true;
}

void connect_tcp_pair(int ends[2])
{
	static int listener = -1;
	static struct sockaddr_in address;
	socklen_t size = sizeof address;
	if (listener < 0) {
		address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
		require(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
		require(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
	}
	ends[0] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	/* libFuzzer's timer interrupts calls with SIGALRM. */
	require(TEMP_FAILURE_RETRY(connect(ends[0], (struct sockaddr *)&address, size)) == 0);
	ends[1] = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
	require(setsockopt(ends[0], IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0 && ends[1] >= 0);
}

void connect_unix_pair(int ends[2])
{
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
}

#include "support/environment.h"

#include <stdlib.h>
#include <string.h>

enum { WAIT_LIMIT_MS = 10000, QUICK_CASE_WAIT_LIMITS = 6, FULL_CASE_WAIT_LIMITS = 30 };

static const char *text_or(const char *name, const char *fallback)
{
	const char *value = getenv(name);
	return value && *value ? value : fallback;
}

static int positive_or_one(const char *name)
{
	long value = strtol(text_or(name, "1"), NULL, 10);
	return value > 0 ? (int)value : 1;
}

static bool full_run(void)
{
	return strcmp(text_or("SHUNT_TEST_FULL", "0"), "1") == 0;
}

const char *test_path(void)
{
	return text_or("SHUNT_TEST_PATH", "shm");
}

bool on_path(const char *path)
{
	return strcmp(test_path(), path) == 0;
}

bool on_kernel(void)
{
	return on_path("kernel") || on_preload();
}

bool on_preload(void)
{
	return on_path("preload");
}

bool on_iwarp(void)
{
	return strcmp(text_or("SHUNT_TEST_IWARP", "0"), "1") == 0;
}

const char *test_host(void)
{
	return text_or("SHUNT_TEST_ADDRESS", "127.0.0.1");
}

unsigned test_seed(void)
{
	return (unsigned)positive_or_one("SHUNT_TEST_SEED");
}

const char *test_skips_file(void)
{
	return text_or("SHUNT_TEST_SKIPS", NULL);
}

bool forbids_skips(void)
{
	return strcmp(text_or("SHUNT_TEST_NO_SKIPS", "0"), "1") == 0;
}

int scaled(int quick, int full)
{
	int count = (full_run() ? full : quick) / positive_or_one("SHUNT_TEST_DIVISOR");
	return count > 0 ? count : 1;
}

int timeout_factor(void)
{
	return positive_or_one("SHUNT_TEST_PATIENCE");
}

int wait_limit_ms(void)
{
	return WAIT_LIMIT_MS * timeout_factor();
}

int case_limit_ms(void)
{
	return wait_limit_ms() * (full_run() ? FULL_CASE_WAIT_LIMITS : QUICK_CASE_WAIT_LIMITS);
}

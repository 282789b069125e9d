/* What a fuzz target gives to its two drivers, libFuzzer and replay.c, and what all targets share. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "fuzz/harness/input.h"
#include "support/random.h"

struct target {
	void (*set_up)(void);     /* optional */
	void (*make_seeds)(void); /* calls add_seed; NULL if any bytes make a good script */
	void (*run)(struct input *input);
	unsigned short_runs; /* the mutations of `make test` */
};
extern const struct target target;

/* A property. One that fails ends the program, as a sanitizer's finding does. */
#define require(condition) ((condition) ? (void)0 : requirement_failed(#condition, __FILE__, __LINE__))
_Noreturn void requirement_failed(const char *condition, const char *file, int line);

/* Each driver defines add_seed for itself. */
void add_seed(const void *bytes, size_t size);
void add_text_seed(const char *text);
void add_file_seed(const char *path);

/* For the drivers. The seeds are the target's own or else random scripts, and the inputs that once found a fault. */
void target_start(void);
void target_run(const uint8_t *bytes, size_t size);
enum { SCRIPT_MAX = 2 * KIB };
size_t make_script(struct random *random, uint8_t script[SCRIPT_MAX]);

/* PATTERN_MAX bytes of an endless stream in which a misplaced byte shows. */
enum { PATTERN_MAX = 512 * KIB };
const char *pattern_at(uint64_t position);

/* A path that holds these bytes until the next call with that `which`, 0 or 1. */
const char *file_holding(int which, const void *bytes, size_t size);

/* Collects what is printed on stdout or stderr. Free the text. */
struct capture {
	FILE **stream, *original;
	char *text;
	size_t size;
};
void capture_begin(struct capture *capture, FILE **stream);
char *capture_end(struct capture *capture);
/* Whether it has no control character but newlines, so that it cannot steer a terminal. */
bool is_harmless_text(const char *text);

/* Two ends of a connection over loopback. */
void connect_tcp_pair(int ends[2]);
void connect_unix_pair(int ends[2]);

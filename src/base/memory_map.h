/* Reading this process's mappings from /proc/self/maps or /proc/self/smaps. Nothing here calls malloc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAP_LINE_MAX = 256 };

struct map_reader {
	int fd, error; /* `error` is why the reading ended early, or 0 */
	uint64_t offset;
	int size, at;
	char text[2048];
	char line[MAP_LINE_MAX]; /* the line last read, cut to fit */
};

struct map_entry {
	uintptr_t begin, end;
	int protection;
	bool is_shared;
	uint64_t offset, inode;
	const char *name; /* in the reader's `line`; empty for none */
};

/* Opens a file of /proc/self, such as "maps". Returns the descriptor or a negative errno. */
int map_open(const char *name);
/* Starts at the top of the file. The descriptor stays the caller's. */
void map_reader_begin(struct map_reader *reader, int fd);
/* Reads the next line into reader->line. False at the end. */
bool map_next_line(struct map_reader *reader);
/* Whether the last line begins a mapping, which it then describes. smaps has other lines too. */
bool map_parse(const struct map_reader *reader, struct map_entry *out);
/* If the last line begins with `label`, returns what follows it. Else NULL. */
const char *map_field(const struct map_reader *reader, const char *label);

#include "base/memory_map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/sys.h"

int map_open(const char *name)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/self/%s", name);
	return sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

void map_reader_begin(struct map_reader *reader, int fd)
{
	*reader = (struct map_reader){ .fd = fd };
}

static bool refill(struct map_reader *reader)
{
	int size = sys(SYS_pread64, reader->fd, reader->text, sizeof reader->text, reader->offset);
	reader->at = 0;
	reader->size = size < 0 ? 0 : size;
	reader->error = size < 0 ? size : 0;
	reader->offset += (uint64_t)reader->size;
	return size > 0;
}

bool map_next_line(struct map_reader *reader)
{
	for (size_t length = 0; reader->at < reader->size || refill(reader);) {
		char next = reader->text[reader->at++];
		if (next == '\n') {
			reader->line[length] = '\0';
			return true;
		}
		if (length < sizeof reader->line - 1)
			reader->line[length++] = next;
	}
	return false;
}

/* The line is "BEGIN-END rwxp OFFSET MAJOR:MINOR INODE NAME". */
bool map_parse(const struct map_reader *reader, struct map_entry *out)
{
	char *rest;
	out->begin = strtoul(reader->line, &rest, 16);
	if (*rest != '-')
		return false;
	out->end = strtoul(rest + 1, &rest, 16);
	if (strlen(rest) < sizeof " rwxp")
		return false;
	out->protection =
		(rest[1] == 'r' ? PROT_READ : 0) | (rest[2] == 'w' ? PROT_WRITE : 0) | (rest[3] == 'x' ? PROT_EXEC : 0);
	out->is_shared = rest[4] == 's';
	out->offset = strtoull(rest + 5, &rest, 16);
	rest += strspn(rest, " ");
	out->inode = strtoull(rest + strcspn(rest, " "), &rest, 10);
	out->name = rest + strspn(rest, " ");
	return true;
}

const char *map_field(const struct map_reader *reader, const char *label)
{
	size_t length = strlen(label);
	return strncmp(reader->line, label, length) == 0 ? reader->line + length : NULL;
}

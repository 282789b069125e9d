/* The fields of a saved run. One list decides what a file must hold to be opened, and the columns of the CSV. */
#pragma once

#include "cli/results/run.h"

#define SCHEMA_NUMBER_MAX 9e18 /* fits an integer of JSON's */

enum field_type {
	FIELD_TEXT,
	FIELD_NAME, /* a short word of a-z, 0-9 and '-', which is safe in the name of a file */
	FIELD_FLAG,
	FIELD_COUNT,
	FIELD_NUMBER,
	FIELD_NUMBERS, /* one for each repeat */
	FIELD_GROUP,   /* an object whose fields follow it in the list */
	FIELD_MAP,     /* an object of plain values under any keys */
};

enum presence {
	REQUIRED, /* wherever its group is present */
	NULLABLE,
	OPTIONAL, /* absent from older files */
};

struct field {
	const char *path;
	enum field_type type;
	enum presence presence;
};

/* The fields of the whole run, and of each row of its results. Each list ends with a NULL path. */
extern const struct field run_fields[], row_fields[];

/* Fails for another program's document or a newer version. The problem is worded to follow the file's name. */
int schema_check_format(const json_t *document);
/* Does schema_check_format, then checks every field that the readers of a run rely on, and makes its text printable. */
int schema_accept(json_t *document);
